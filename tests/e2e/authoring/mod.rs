//! Writing a module: templates, explain and replay.
