//! A queue that goes round its groups, so that a long line in one delays no other.

use std::collections::{HashMap, VecDeque};

pub struct FairQueue<T> {
    /// They come before those of any group.
    items: VecDeque<T>,
    /// None is empty.
    groups: HashMap<String, Self>,
    /// The names of the groups, the next to be served first.
    rotation: VecDeque<String>,
    len: usize,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self {
            items: VecDeque::new(),
            groups: HashMap::new(),
            rotation: VecDeque::new(),
            len: 0,
        }
    }
}

impl<T> FairQueue<T> {
    /// `path` names a group, then a group within that one, and so on.
    pub fn push(&mut self, path: &[&str], item: T) {
        self.len += 1;
        let [name, inner @ ..] = path else {
            return self.items.push_back(item);
        };
        if let Some(group) = self.groups.get_mut(*name) {
            return group.push(inner, item);
        }
        self.rotation.push_back((*name).to_owned());
        let group = self.groups.entry((*name).to_owned()).or_default();
        group.push(inner, item);
    }

    /// Ahead of all others.
    pub fn push_front(&mut self, item: T) {
        self.len += 1;
        self.items.push_front(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        self.items.pop_front().or_else(|| {
            let name = self.rotation.pop_front()?;
            let group = self.groups.get_mut(&name)?;
            let item = group.pop();
            if group.is_empty() {
                self.groups.remove(&name);
            } else {
                self.rotation.push_back(name);
            }
            item
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_take_turns_at_each_level() {
        let mut queue = FairQueue::default();
        for item in ["a/x/1", "a/x/2", "a/x/3", "a/y/1", "b/z/1", "b/z/2"] {
            queue.push(&item.split('/').take(2).collect::<Vec<_>>(), item);
        }
        queue.push_front("first");
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| queue.pop())),
            [
                "first", "a/x/1", "b/z/1", "a/y/1", "b/z/2", "a/x/2", "a/x/3"
            ]
        );
        assert!(queue.groups.is_empty());
    }
}
