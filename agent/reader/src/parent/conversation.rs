//! One request, from its descriptors to its checked reply. Nothing that the reader says is trusted.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use cairn_unwind_tables::shard;

use super::{
    lookups::Lookups,
    pool::ReaderLease,
    stuck::{FileIdentity, ReadSource, StuckReaders},
};
use crate::wire::{
    descriptors::Opening,
    message::{self, MessageKind},
    replies::{MAX_SHARDS, printable},
    request::ReadRequest,
    values::ReplyParser,
};

/// The most lines of one request that are logged.
const MAX_LINES: usize = 16;

pub(crate) struct Conversation<'a> {
    pub lease: ReaderLease<'a>,
    pub stuck: &'a StuckReaders,
    /// The file that it is about.
    pub subject: Option<FileIdentity>,
    /// What the files that the reader has been given are on.
    pub used: Vec<ReadSource>,
    pub lookups: Lookups<'a>,
    /// The most bytes that the answer may take.
    pub limit: usize,
}

impl Conversation<'_> {
    /// What `parse` makes of the reply and the shards before it, and the reader's CPU time.
    /// After an error the reader has been killed.
    pub fn hold<T>(
        mut self,
        request: &ReadRequest,
        places: &[(Opening, BorrowedFd)],
        parse: impl FnOnce(&mut ReplyParser, Vec<Vec<u8>>) -> Option<T>,
    ) -> io::Result<(T, Duration)> {
        let reader = self.lease.reader.clone();
        let began = reader.reader.cpu_time();
        let answer = self.exchange(request, places).and_then(|(reply, shards)| {
            let answer = ReplyParser::whole(&reply, self.limit, |reply| parse(reply, shards));
            answer.ok_or(io::ErrorKind::InvalidData.into())
        });
        let took = reader.reader.cpu_time().saturating_sub(began);
        self.lease.pool.cpu_nanoseconds.fetch_add(reader.take_cpu_time(), Relaxed);
        self.lease.is_sound = answer.is_ok();
        if answer.is_err() {
            self.stuck.kill(&reader, self.used);
        }
        Ok((answer?, took))
    }

    fn exchange(
        &mut self,
        request: &ReadRequest,
        places: &[(Opening, BorrowedFd)],
    ) -> io::Result<(Vec<u8>, Vec<Vec<u8>>)> {
        let reader = self.lease.reader.clone();
        let (mut stream, mut shards, mut lines) =
            (reader.stream(self.is_on_disks()), Vec::new(), 0);
        places.iter().try_for_each(|(opening, place)| reader.hand_over(*opening, *place))?;
        let request = postcard::to_stdvec(request).map_err(io::Error::other)?;
        MessageKind::DAEMON.send(&mut stream, &request)?;
        loop {
            let (kind, bytes) = message::receive(&mut stream, |kind| match kind {
                MessageKind::REPLY => self.limit,
                MessageKind::SHARD => self.limit.min(shard::MAX_BYTES),
                _ => message::MAX_ASKED_BYTES,
            })?;
            match kind {
                MessageKind::REPLY => return Ok((bytes, shards)),
                MessageKind::SHARD if shards.len() < MAX_SHARDS => {
                    self.limit -= bytes.len();
                    shards.push(bytes);
                }
                MessageKind::LOG if lines >= MAX_LINES => {}
                MessageKind::LOG => {
                    lines += 1;
                    log(&bytes);
                }
                MessageKind::LOCATE | MessageKind::DOWNLOAD | MessageKind::SYMBOLS => {
                    let opening =
                        if kind == MessageKind::SYMBOLS { Opening::SYMBOLS } else { Opening::ELF };
                    let place = self.lookups.find(kind, &bytes).filter(|it| self.admit(it.as_fd()));
                    place.iter().try_for_each(|it| reader.hand_over(opening, it.as_fd()))?;
                    MessageKind::DAEMON.send(&mut stream, &[place.is_some().into()])?;
                }
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
    }

    fn is_on_disks(&self) -> bool {
        !self.used.is_empty() && self.used.iter().all(ReadSource::is_disk)
    }

    fn admit(&mut self, place: BorrowedFd) -> bool {
        let Ok(FileIdentity { backend, .. }) = FileIdentity::of(Opening::ELF, place) else {
            return false;
        };
        if !self.used.contains(&backend) {
            self.used.push(backend);
            if self.stuck.refuses(&self.used) {
                self.used.pop();
                return false;
            }
        }
        true
    }
}

fn log(line: &[u8]) {
    let Some((is_warning, text)) = line.split_first() else { return };
    let text = printable(&String::from_utf8_lossy(text));
    if *is_warning == 1 { tracing::warn!("{text}") } else { tracing::info!("{text}") }
}
