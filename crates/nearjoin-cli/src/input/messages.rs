//! What readers say of the inputs.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::console::Console;

/// What a reader calls, with its file and what it has to say.
type Teller = Arc<dyn Fn(&Path, &str) + Send + Sync>;

/// Says each thing once, though a file may be read several times.
#[derive(Clone)]
pub struct Messages {
    console: Console,
    said: Arc<Mutex<Said>>,
}

#[derive(Default)]
struct Said {
    notes: Vec<String>,
    renumbered: Vec<String>,
}

impl Messages {
    pub fn new(console: Console) -> Self {
        Self { console, said: Arc::default() }
    }

    pub fn teller(&self, tell: fn(&Self, String)) -> Teller {
        let messages = self.clone();
        Arc::new(move |path, text| tell(&messages, format!("{}: {text}", path.display())))
    }

    pub fn note(&self, text: String) {
        let mut said = self.said();
        if !said.notes.contains(&text) {
            self.console.note(&text);
            said.notes.push(text);
        }
    }

    pub fn renumbered(&self, text: String) {
        let mut said = self.said();
        if !said.renumbered.contains(&text) {
            said.renumbered.push(text);
        }
    }

    /// Tells of rows that were left out. Where the result has row numbers, that is a warning.
    pub fn finish(&self, has_row_numbers: bool) {
        for text in &self.said().renumbered {
            if has_row_numbers { self.console.warn(text) } else { self.console.note(text) }
        }
    }

    fn said(&self) -> MutexGuard<'_, Said> {
        self.said.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
