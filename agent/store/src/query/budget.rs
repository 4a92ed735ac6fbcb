//! The time and the memory that a query may take.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use super::QueryError;

/// The memory that all queries share.
#[derive(Debug)]
pub struct MemoryPool {
    limit: usize,
    used: AtomicUsize,
}

impl MemoryPool {
    /// A pool of `limit` bytes.
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    /// Its size in bytes.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The bytes that queries hold now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

/// One query's share. Dropping it gives the memory back.
#[derive(Debug)]
pub struct QueryBudget {
    pool: Arc<MemoryPool>,
    held: Cell<usize>,
    deadline: Instant,
    cancelled: Arc<AtomicBool>,
    gives_way: bool,
}

/// Ends a query when it is dropped.
#[derive(Debug)]
pub struct Cancel(Arc<AtomicBool>);

impl QueryBudget {
    /// For a query that takes its memory from `pool`, and must end by `deadline`.
    pub fn new(pool: Arc<MemoryPool>, deadline: Instant) -> Self {
        Self { pool, held: Cell::new(0), deadline, cancelled: Arc::default(), gives_way: false }
    }

    /// The same for work that nobody waits for. It has what the others leave, and ends when they need that.
    pub fn giving_way(pool: Arc<MemoryPool>, deadline: Instant) -> Self {
        let mut budget = Self::new(pool, deadline);
        budget.gives_way = true;
        budget
    }

    /// The means to end the query from another thread.
    pub fn cancel_on_drop(&self) -> Cancel {
        Cancel(self.cancelled.clone())
    }

    /// The most bytes that it can ever hold.
    pub fn limit(&self) -> usize {
        self.pool.limit
    }

    /// Fails if the query should end.
    pub fn check(&self) -> Result<(), QueryError> {
        if self.cancelled.load(Relaxed) {
            Err(QueryError::Cancelled)
        } else if Instant::now() >= self.deadline {
            Err(QueryError::OutOfTime)
        } else {
            Ok(())
        }
    }

    /// Says that the query now holds `bytes` in all, and fails if it should end.
    pub fn hold(&self, bytes: usize) -> Result<(), QueryError> {
        let used = if self.gives_way {
            self.pool.used().saturating_add(bytes)
        } else {
            let change = bytes.wrapping_sub(self.held.replace(bytes));
            self.pool.used.fetch_add(change, Relaxed).wrapping_add(change)
        };
        if used > self.pool.limit {
            // At once, so that two queries do not both fail for each other's sake.
            self.release();
            return Err(if bytes > self.pool.limit {
                QueryError::TooLarge
            } else {
                QueryError::Crowded
            });
        }
        self.check()
    }

    fn release(&self) {
        self.pool.used.fetch_sub(self.held.take(), Relaxed);
    }
}

impl Drop for QueryBudget {
    fn drop(&mut self) {
        self.release();
    }
}

impl Drop for Cancel {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn work_that_gives_way_never_fails_a_query() {
        let (pool, deadline) = (MemoryPool::new(100), Instant::now() + Duration::from_secs(600));
        let background = QueryBudget::giving_way(pool.clone(), deadline);
        let query = QueryBudget::new(pool, deadline);
        let outcomes = [background.hold(60), query.hold(70), background.hold(60)];
        assert_eq!(outcomes, [Ok(()), Ok(()), Err(QueryError::Crowded)]);
    }
}
