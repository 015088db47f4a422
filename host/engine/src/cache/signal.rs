//! Subscriptions to facts that are not objects.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{Listener, Notice, Subscription};

type TopicListener = (String, Arc<dyn Listener>);

/// Listeners, each on one topic.
#[derive(Default)]
pub struct Signal {
    listeners: Mutex<HashMap<u64, TopicListener>>,
    next_id: AtomicU64,
}

impl Signal {
    pub fn subscribe(self: &Arc<Self>, topic: &str, listener: &Arc<dyn Listener>) -> Subscription {
        let (signal, id) = (self.clone(), self.next_id.fetch_add(1, Ordering::Relaxed));
        self.listeners.lock().insert(id, (topic.to_owned(), listener.clone()));
        Subscription::ending_with(move || drop(signal.listeners.lock().remove(&id)))
    }

    pub fn fire(&self, concerns: impl Fn(&str) -> bool, cause: &'static str) {
        let listeners = self.listeners.lock();
        listeners.values().filter(|(topic, _)| concerns(topic)).for_each(|(_, it)| it.notify(Notice::Reset(cause)));
    }
}
