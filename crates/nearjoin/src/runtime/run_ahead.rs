//! Work that other threads make ahead, and that one takes in order.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;

use super::host::lock;

/// Hands `take` what `make` gives for each item, in order and on this thread, until it fails. Meanwhile `lanes` other threads
/// make the next ones, each told its lane. Fewer than `2 * lanes` results exist beside the one that is being taken.
pub fn run_ahead<I: Send, T: Send, E>(
    items: impl Iterator<Item = I> + Send,
    lanes: usize,
    make: impl Fn(usize, I) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let most = items.size_hint().1.unwrap_or(usize::MAX);
    if most <= 1 {
        return items.into_iter().try_for_each(|item| take(make(0, item)));
    }
    let (items, make) = (&Mutex::new(items), &make);
    std::thread::scope(|scope| {
        // An item is begun only once it has a place in the queue.
        let (queue, places) = sync_channel(2 * lanes - 1);
        for lane in 0..lanes.min(most) {
            let queue = queue.clone();
            let next = move || {
                let (mut items, (result, place)) = (lock(items), sync_channel(1));
                let item = items.next()?;
                queue.send(place).ok().map(|()| (item, result))
            };
            scope.spawn(move || {
                std::iter::from_fn(next).for_each(|(item, result)| _ = result.send(make(lane, item)))
            });
        }
        drop(queue);
        // A lane that panics leaves its place empty, and the scope then passes the panic on.
        places.into_iter().map_while(|place| place.recv().ok()).try_for_each(take)
    })
}
