//! Each kind of reply: how the reader writes it, and how the daemon takes and checks it.

use std::{sync::Arc, time::Duration};

use cairn_ebpf::interpreted::Language;
use cairn_objects::Headers;
use cairn_profile::{Frame, Module, Reason};
use cairn_runtimes::{GeneratedName, Losses, Role, RuntimeBuild};
use cairn_unwind_tables::{CfiRow, FileAddress, Rule, Shard, Table, elf::Segment};

use super::values::{ReplyParser, ReplyWriter};
use crate::interface::{Named, ReadError};

/// Each executable segment begins one, and the most rows fill a few hundred.
pub(crate) const MAX_SHARDS: usize = 4096;
const MAX_SEGMENTS: usize = 2048;
const MAX_ROLES: usize = 16;
const MAX_BUILD_ID_DIGITS: usize = 128;
/// Sums of a few smaller numbers cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 56;
/// Longer ago than any process has run.
const MAX_AGE: Duration = Duration::from_secs(1 << 32);
const MAX_LOGGED_CHARACTERS: usize = 512;
const REASONS: [Reason; 3] = [Reason::MalformedFile, Reason::MemoryLimit, Reason::UnreadableFile];

/// A reader's words, made fit for one line of the log.
pub(crate) fn printable(text: &str) -> String {
    let characters = text.chars().take(MAX_LOGGED_CHARACTERS);
    characters.map(|it| if it.is_control() { ' ' } else { it }).collect()
}

impl ReplyWriter {
    /// Every reply begins with this, and ends here if there is an error.
    pub fn outcome(&mut self, error: Option<ReadError>) {
        self.option(&error, |reply, error| match error {
            ReadError::Refused(reason, words) => reply.put(Some((reason.as_str(), words))),
            _ => reply.put(None::<()>),
        });
    }

    pub fn headers(&mut self, (headers, runtime): &(Headers, Option<RuntimeBuild>)) {
        self.put((&headers.build_id, headers.base.0, headers.cfi_bytes, headers.text_bytes));
        self.list(&headers.segments, |reply, it| {
            let numbers = [it.address.0, it.offset, it.file_size, it.memory_size];
            reply.put((it.kind, it.executable, it.alignment, numbers));
        });
        self.option(runtime, |reply, RuntimeBuild { name, language, place, roles }| {
            reply.put((
                name,
                language.0,
                place.as_ref().map(|(address, layout)| (address.0, layout)),
            ));
            reply.list(roles, |reply, (code, role)| {
                reply.put((code.start.0, code.end.0, *role == Role::Evaluator))
            });
        });
    }

    /// The shards' bytes go before it.
    pub fn table(&mut self, table: &Table) {
        self.put(table.row_count());
        for Shard { addresses, origin, .. } in table.shards() {
            self.put((addresses.start.0, addresses.end.0, origin));
        }
    }

    pub fn rows(&mut self, rows: &[Option<CfiRow>]) {
        self.list(rows, |reply, row| reply.put(row));
        self.charged += rows.iter().flatten().map(CfiRow::memory).sum::<usize>();
    }

    pub fn names(&mut self, named: &Named) {
        self.list(&named.frames, |reply, frames| reply.frames(frames));
        self.put((named.lacks_debug_data, named.supersedes));
    }

    pub fn rules(&mut self, rules: &[Rule]) {
        self.list(rules, |reply, rule| reply.put(bytemuck::must_cast::<_, u64>(*rule)));
    }

    pub fn generated(&mut self, names: &[Option<GeneratedName>], losses: Losses) {
        self.list(names, |reply, name| {
            reply.option(name, |reply, (frames, age)| {
                reply.frames(frames);
                reply.put(age.map(|age| age.min(MAX_AGE)));
            })
        });
        self.put((losses.entries, losses.bytes));
    }

    pub fn function(&mut self, positions: &Option<Vec<Vec<Frame>>>) {
        self.option(positions, |reply, all| reply.list(all, |reply, frames| reply.frames(frames)));
    }
}

impl ReplyParser<'_> {
    pub fn outcome<T>(
        &mut self,
        take: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<Result<T, ReadError>> {
        Some(match self.option(Self::take::<Option<(&str, &str)>>)? {
            None => Ok(take(self)?),
            Some(None) => Err(ReadError::NotElf),
            Some(Some((reason, words))) => {
                let reason = REASONS.into_iter().find(|it| it.as_str() == reason)?;
                Err(ReadError::Refused(reason, printable(words)))
            }
        })
    }

    pub fn headers(&mut self) -> Option<(Headers, Option<RuntimeBuild>)> {
        let (build_id, base, cfi_bytes, text_bytes) = self.take::<(&str, u64, u64, u64)>()?;
        let segments = self.list(MAX_SEGMENTS, |reply| {
            let (kind, executable, alignment, numbers) = reply.take::<(_, _, _, [u64; 4])>()?;
            let [address, offset, file_size, memory_size] = numbers;
            let address = FileAddress(address);
            let segment =
                Segment { kind, executable, address, offset, file_size, memory_size, alignment };
            numbers.iter().all(|it| *it < ADDRESS_LIMIT).then_some(segment)
        })?;
        let runtime = self.option(|reply| {
            let (name, language, place) = reply.take::<(&str, u16, Result<_, &str>)>()?;
            let place = place.map(|(at, layout)| (FileAddress(at), layout)).map_err(printable);
            let roles = reply.list(MAX_ROLES, |reply| {
                let (start, end, is_evaluator) = reply.take()?;
                let role = if is_evaluator { Role::Evaluator } else { Role::Helper };
                Some((FileAddress(start)..FileAddress(end), role))
            })?;
            Some(RuntimeBuild { name: printable(name), language: Language(language), place, roles })
        })?;
        let is_sound = build_id.len() <= MAX_BUILD_ID_DIGITS
            && build_id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
            && segments.iter().all(|segment| base <= segment.address.0)
            && base < ADDRESS_LIMIT;
        let (base, cfi_bytes) = (FileAddress(base), cfi_bytes.min(ADDRESS_LIMIT));
        is_sound.then(|| {
            (Headers { build_id: build_id.into(), base, segments, cfi_bytes, text_bytes }, runtime)
        })
    }

    pub fn table(&mut self, shards: Vec<Vec<u8>>) -> Option<Table> {
        let row_count = self.take()?;
        let shards = shards.into_iter().map(|bytes| {
            let (start, end, origin) =
                self.take().filter(|(_, end, _)| *end < 2 * ADDRESS_LIMIT)?;
            Some(Shard { addresses: FileAddress(start)..FileAddress(end), origin, bytes })
        });
        Table::from_shards(shards.collect::<Option<_>>()?, row_count).ok()
    }

    pub fn rows(&mut self, count: usize) -> Option<Vec<Option<CfiRow>>> {
        self.exactly(count, |reply| {
            let row: Option<CfiRow> = reply.take()?;
            reply.charge(row.as_ref().map_or(0, CfiRow::memory)).map(|()| row)
        })
    }

    pub fn names(&mut self, count: usize, module: &Arc<Module>) -> Option<Named> {
        let frames =
            self.exactly(count, |reply| reply.frames(Some(module)).filter(|it| !it.is_empty()))?;
        let (lacks_debug_data, supersedes) = self.take()?;
        Some(Named { frames, lacks_debug_data, supersedes, missed: None })
    }

    /// Any bits are a rule.
    pub fn rules(&mut self, most: usize) -> Option<Vec<Rule>> {
        self.list(most, |reply| reply.take::<u64>().map(bytemuck::must_cast))
    }

    pub fn generated(&mut self, count: usize) -> Option<(Vec<Option<GeneratedName>>, Losses)> {
        let name = |reply: &mut Self| {
            let frames = reply.frames(None).filter(|frames| !frames.is_empty())?;
            Some((frames, reply.take::<Option<Duration>>().filter(|age| *age <= Some(MAX_AGE))?))
        };
        let names = self.exactly(count, |reply| reply.option(name))?;
        let (entries, bytes) = self.take()?;
        Some((names, Losses { entries, bytes }))
    }

    pub fn function(&mut self, positions: usize) -> Option<Vec<Option<Vec<Frame>>>> {
        let read = self.option(|reply| reply.exactly(positions, |it| it.frames(None).map(Some)))?;
        Some(read.unwrap_or_else(|| vec![None; positions]))
    }
}

#[cfg(test)]
mod tests {
    use cairn_profile::FrameKind;

    use super::*;

    fn is_taken<T>(
        write: impl FnOnce(&mut ReplyWriter),
        parse: impl FnOnce(&mut ReplyParser) -> Option<T>,
    ) -> bool {
        let mut reply = ReplyWriter::default();
        write(&mut reply);
        ReplyParser::whole(&reply.bytes, 256 << 10, parse).is_some()
    }

    #[test]
    fn names_are_one_list_for_each_address_and_fit_the_limit() {
        let are_taken = |frames: Vec<Vec<Frame>>, asked| {
            let named = Named { frames, lacks_debug_data: false, supersedes: false, missed: None };
            is_taken(|it| it.names(&named), |it| it.names(asked, &Arc::default()))
        };
        let frame = Frame::new("main", FrameKind::Native);
        assert!(are_taken(vec![vec![frame.clone(); 1000]], 1));
        assert!(are_taken(vec![vec![Frame::new("é".repeat(1 << 20), FrameKind::Go)]], 1));
        assert!(!are_taken(vec![vec![frame.clone(); 1000]; 3], 3));
        assert!(!are_taken(vec![vec![frame.clone()]], 2));
        assert!(!are_taken(vec![vec![frame]; 2], 1));
        assert!(!are_taken(vec![vec![]], 1));
        assert!(!are_taken(vec![vec![Frame::new("schedule", FrameKind::Kernel)]], 1));
    }

    #[test]
    fn a_text_is_short_or_has_been_sent() {
        assert!(is_taken(|it| it.put((0, "x")), |it| it.text()));
        assert!(!is_taken(|it| it.put((0, "x".repeat(65 << 10))), |it| it.text()));
        assert!(!is_taken(|it| it.put(1u8), |it| it.text()));
        assert!(!is_taken(|it| it.put((0, "x", "more")), |it| it.text()));
        assert_eq!(printable("a\n\x1b[2Jb"), "a  [2Jb");
    }

    #[test]
    fn headers_hold_only_what_a_file_could() {
        let are_taken = |change: fn(&mut (Headers, Option<RuntimeBuild>))| {
            let (address, offset, file_size, memory_size) = (FileAddress(0), 0, 9, 9);
            let (kind, executable, alignment) = (1, true, 1);
            let segments = vec![Segment {
                kind,
                executable,
                address,
                offset,
                file_size,
                memory_size,
                alignment,
            }];
            let mut headers = (Headers { segments, ..Headers::default() }, None);
            change(&mut headers);
            is_taken(|it| it.headers(&headers), |it| it.headers())
        };
        assert!(are_taken(|it| it.0.build_id = "09af".into()));
        assert!(!are_taken(|it| it.0.build_id = "../x".into()));
        assert!(!are_taken(|it| it.0.build_id = "a".repeat(130)));
        assert!(!are_taken(|it| it.0.base = FileAddress(4096)));
        assert!(!are_taken(|it| it.0.segments[0].file_size = u64::MAX));
        assert!(!are_taken(|it| it.0.segments = vec![it.0.segments[0].clone(); 3000]));
    }

    #[test]
    fn a_refusal_has_a_reason_that_a_file_can_have() {
        let is_reason = |reason| {
            let error = Some(ReadError::Refused(reason, String::new()));
            is_taken(|it| it.outcome(error), |it| it.outcome(|_| Some(())))
        };
        assert!(is_reason(Reason::MemoryLimit) && !is_reason(Reason::DepthLimit));
    }
}
