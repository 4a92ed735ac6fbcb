//! What any service needs: its secrets, the files that people write for it, a way to outlast another
//! service's outage, a small heap, prompt threads and safe lookups of names.
//!
//! It never knows of samples.

pub mod heap;
pub mod name_service;
pub mod retry;
pub mod secrets;
pub mod slices;
pub mod text_file;
