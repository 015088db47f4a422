//! The engine: watches, scheduling, the sandbox and writes.
