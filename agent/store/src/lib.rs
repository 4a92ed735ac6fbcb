//! Profiles on disk, by time.
//!
//! ```text
//! sink -> intake (numbers, in memory) -> writer -> segments -> queries
//! ```
//!
//! The history is a row of segments, each a SQLite file that stands alone. Retention removes whole
//! segments, and a query opens only those that it needs, so neither slows as the history grows.
//!
//! It never knows how samples are taken, or who asks for them.
#![forbid(unsafe_code)]

mod catalog;
mod directory;
mod format;
mod intake;
mod lock;
mod query;
mod recent;
mod retention;
mod rollup;
mod scrub;
mod segment;
mod settings;
mod spool;
mod store;
mod tail;
mod time;
mod whole_bucket;
mod writer;
mod writer_thread;

pub use self::{
    query::{Cancel, Detail, MemoryPool, QueryBudget, QueryError, Selection},
    segment::FORMAT_VERSION,
    settings::{FreeSpace, StoreSettings},
    spool::Spool,
    store::{Store, StoreStatus},
    tail::{Position, Segments, StoredBucket, Tail},
    time::{BUCKET, TICK, widen},
    writer::StoreWriter,
    writer_thread::WriterThread,
};
