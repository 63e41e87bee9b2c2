//! The flag that makes a join one of several independent jobs.

/// `--shard`, for the joins that take it.
#[derive(clap::Args)]
pub struct ShardFlag {
    /// Give only shard I of N, with I from 0; the N shards together have each row of the result once
    #[arg(long, value_name = "I/N", allow_hyphen_values = true, value_parser = parse_shard)]
    pub shard: Option<(usize, usize)>,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let number = |text: &str| text.trim().parse::<u32>().ok().map(|number| number as usize);
    match text.split_once('/').and_then(|(index, count)| number(index).zip(number(count))) {
        Some((index, count)) if index < count => Ok((index, count)),
        Some(_) => {
            Err("shards count from 0, so I must be less than N: 0/4 to 3/4 are the four shards of a join")
        }
        None => Err("write a shard as I/N, such as 0/4"),
    }
}
