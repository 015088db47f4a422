//! The engine with a closure as its module, a simulated cluster and a paused clock.

mod children;
mod drift;
mod greed;
mod histories;
mod notes;
mod pacing;
mod planning;
mod reading;
mod rivals;
mod world;
mod writing;
