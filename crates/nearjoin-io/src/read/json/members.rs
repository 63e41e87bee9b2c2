//! Something for each key of the objects in one place of the rows.

use std::collections::HashMap;

/// In the order in which the keys first came.
pub struct Members<T> {
    pub names: Vec<String>,
    pub values: Vec<T>,
    positions: HashMap<String, usize>,
    /// Objects mostly have their keys in one order, so the one after the last that was found is tried first.
    next: usize,
}

impl<T> Default for Members<T> {
    fn default() -> Self {
        Self { names: Vec::new(), values: Vec::new(), positions: HashMap::new(), next: 0 }
    }
}

impl<T> Members<T> {
    #[inline]
    pub fn find(&mut self, key: &str) -> Option<usize> {
        let is_next = self.names.get(self.next).is_some_and(|name| name == key);
        let position = if is_next { self.next } else { *self.positions.get(key)? };
        self.next = if position + 1 < self.names.len() { position + 1 } else { 0 };
        Some(position)
    }

    pub fn push(&mut self, key: &str, value: T) -> usize {
        let position = self.names.len();
        self.positions.insert(key.into(), position);
        self.names.push(key.into());
        self.values.push(value);
        position
    }
}

impl<T: Default> Members<T> {
    pub fn find_or_add(&mut self, key: &str) -> usize {
        self.find(key).unwrap_or_else(|| self.push(key, T::default()))
    }
}
