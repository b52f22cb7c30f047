//! Slow things made in the background, once however many want them: kernels and light caches.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;

use parking_lot::Mutex;

/// A value that is being made. If all who hold it let go before its turn, it never is.
pub(crate) struct Pending<T> {
    value: OnceLock<T>,
    progress: AtomicU32,
}

impl<T> Pending<T> {
    pub fn new() -> Pending<T> {
        Pending { value: OnceLock::new(), progress: AtomicU32::new(0) }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub fn wait(&self) -> &T {
        self.value.wait()
    }

    pub fn progress(&self) -> f32 {
        f32::from_bits(self.progress.load(Relaxed))
    }

    pub fn set_progress(&self, fraction: f32) {
        self.progress.store(fraction.to_bits(), Relaxed);
    }

    /// Publishes the value. Its maker may go on with work that nobody waits for.
    pub fn deliver(&self, value: T) -> &T {
        self.value.get_or_init(|| value)
    }
}

type Recipe<K, T> = dyn Fn(&K, &Pending<T>) + Send + Sync;

pub(crate) struct Workshop<K, T> {
    name: &'static str,
    max_threads: usize,
    recipe: Arc<Recipe<K, T>>,
    books: Arc<Mutex<Books<K, T>>>,
}

struct Books<K, T> {
    known: Vec<(K, Weak<Pending<T>>)>,
    waiting: VecDeque<(K, Weak<Pending<T>>)>,
    threads: usize,
}

impl<K, T, E> Workshop<K, Result<T, E>>
where
    K: Clone + PartialEq + Send + 'static,
    Result<T, E>: Send + Sync + 'static,
{
    /// `recipe` must deliver a value.
    pub fn new(
        name: &'static str,
        max_threads: usize,
        recipe: impl Fn(&K, &Pending<Result<T, E>>) + Send + Sync + 'static,
    ) -> Self {
        let books = Books { known: Vec::new(), waiting: VecDeque::new(), threads: 0 };
        Workshop { name, max_threads, recipe: Arc::new(recipe), books: Arc::new(books.into()) }
    }

    /// The value for `key`, shared with everyone who still holds it. A failure is tried again.
    pub fn request(&self, key: &K) -> Arc<Pending<Result<T, E>>> {
        let mut books = self.books.lock();
        books.known.retain(|(_, pending)| pending.strong_count() > 0);
        books.waiting.retain(|(_, pending)| pending.strong_count() > 0);
        let known = books.known.iter().filter(|(known, _)| known == key);
        if let Some(pending) = known
            .filter_map(|(_, pending)| pending.upgrade())
            .find(|pending| !matches!(pending.get(), Some(Err(_))))
        {
            return pending;
        }

        let pending = Arc::new(Pending::new());
        books.known.push((key.clone(), Arc::downgrade(&pending)));
        books.waiting.push_back((key.clone(), Arc::downgrade(&pending)));
        if books.threads < self.max_threads {
            let (shared, recipe) = (self.books.clone(), self.recipe.clone());
            let thread = thread::Builder::new().name(format!("{} {}", self.name, books.threads));
            match thread.spawn(move || work_through(&shared, &*recipe)) {
                Ok(_) => books.threads += 1,
                Err(error) => tracing::error!("cannot start a {} thread: {error}", self.name),
            }
        }
        pending
    }
}

fn work_through<K, T>(books: &Mutex<Books<K, T>>, recipe: &Recipe<K, T>) {
    loop {
        let mut books = books.lock();
        let Some((key, pending)) = books.waiting.pop_front() else {
            books.threads -= 1;
            return;
        };
        drop(books);
        if let Some(pending) = pending.upgrade() {
            recipe(&key, &pending);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_once_and_only_while_wanted_and_a_failure_is_retried() {
        let (gate, opened) = crossbeam_channel::unbounded::<()>();
        let made = Arc::new(Mutex::new(Vec::new()));
        let log = made.clone();
        let workshop = Workshop::new("test", 1, move |key: &u32, pending| {
            let _ = opened.recv();
            log.lock().push(*key);
            pending.deliver(if *key == 3 { Err(()) } else { Ok(key * 10) });
        });

        let (first, again) = (workshop.request(&1), workshop.request(&1));
        drop(workshop.request(&2));
        let last = workshop.request(&3);
        drop(gate);

        assert_eq!((*first.wait(), *again.wait(), *last.wait()), (Ok(10), Ok(10), Err(())));
        workshop.request(&3).wait().unwrap_err();
        assert_eq!(*made.lock(), [1, 3, 3]);
    }
}
