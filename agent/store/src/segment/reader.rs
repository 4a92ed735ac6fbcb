//! Reads a segment as it was at one moment.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::Path,
    str::FromStr,
    time::SystemTime,
};

use cairn_profile::{CpuList, ProfileType, ProfileTypes, spans};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params, types::FromSql};

use super::{CODE, SETS, SegmentError, connect, structure};
use crate::{
    BUCKET,
    format::{
        Damage,
        blob::{self, Unpacker, checksum},
        code::StackDictionary,
        sets::SetDictionary,
    },
    time,
};

/// What the store remembers of a segment, to know whether a query needs it.
#[derive(Clone, Debug, Default)]
pub struct SegmentFacts {
    /// Random, so that a copy is known for one.
    pub id: i64,
    /// What the agent was sampling, for a person to read.
    pub sampled: String,
    pub cpus_left_out: CpuList,
    /// What it was recording. For any other type, its time is a gap.
    pub types: ProfileTypes,
    /// From its first covered moment to its last.
    pub covered: Option<Range<SystemTime>>,
    /// The same, with all of its buckets.
    pub extent: Option<Range<SystemTime>>,
    pub label_names: BTreeSet<String>,
}

impl SegmentFacts {
    pub fn add_span(&mut self, span: Range<SystemTime>) {
        self.covered = Some(spans::hull(self.covered.take(), span.clone()));
        self.extent = Some(spans::hull(self.extent.take(), span.start..span.end + BUCKET));
    }

    pub fn add_bucket(&mut self, start: i64) {
        let start = time::from_milliseconds(start);
        self.extent = Some(spans::hull(self.extent.take(), start..start + BUCKET));
    }
}

/// One row of counts.
pub struct Bucket<'a> {
    pub start: SystemTime,
    pub profile_type: ProfileType,
    pub period: u64,
    pub totals: &'a [u8],
    /// Empty unless asked for.
    pub stacks: &'a [u8],
}

/// Both dictionaries of a segment, as far as they have been read.
#[derive(Default)]
pub struct Dictionaries {
    pub sets: SetDictionary,
    pub code: StackDictionary,
    last_id: i64,
    /// The rows of each.
    places: [i64; 2],
}

impl Dictionaries {
    pub fn memory(&self) -> usize {
        self.sets.memory() + self.code.memory()
    }

    fn add(&mut self, row: &Row<'_>, unpacker: &mut Unpacker) -> Result<(), SegmentError> {
        let kind = row.get(1)?;
        let place = &mut self.places[usize::from(kind == CODE)];
        let records = unpack(row, 2, &[kind, *place], unpacker)?;
        (*place, self.last_id) = (*place + 1, row.get(0)?);
        Ok(if kind == CODE { self.code.read(records) } else { self.sets.read(records) }?)
    }
}

pub struct SegmentReader(Connection);

impl SegmentReader {
    pub fn open(path: &Path) -> Result<Self, SegmentError> {
        let connection = connect(path)?;
        connection.execute_batch("PRAGMA query_only = ON; BEGIN")?;
        structure::check(&connection)?;
        Ok(Self(connection))
    }

    pub fn contents(&self) -> Result<SegmentFacts, SegmentError> {
        let mut contents = SegmentFacts {
            id: self.fact("id")?,
            sampled: self.fact("sampled")?,
            cpus_left_out: self.optional_fact("cpus_left_out")?,
            types: self.optional_fact("types")?,
            ..SegmentFacts::default()
        };
        let losses = self.losses()?.into_iter().map(|[start, end, ..]| span([start, end]));
        self.spans()?.into_iter().chain(losses).for_each(|span| contents.add_span(span));
        self.keys()?.into_iter().for_each(|[_, time, ..]| contents.add_bucket(time));
        self.rows("SELECT name FROM label_names", &[], |row| {
            contents.label_names.insert(row.get(0)?);
            Ok::<_, SegmentError>(())
        })?;
        Ok(contents)
    }

    /// Its ID and its number of buckets.
    pub fn identity(&self) -> Result<[i64; 2], SegmentError> {
        Ok([self.fact("id")?, self.fact("buckets")?])
    }

    /// The times during which samples were kept.
    pub fn spans(&self) -> Result<Vec<Range<SystemTime>>, SegmentError> {
        Ok(self.checked("SELECT start, end, checksum FROM spans")?.into_iter().map(span).collect())
    }

    /// How many samples of `types` in `range` were lost, taking each loss as even over its time.
    pub fn lost(
        &self,
        range: &Range<SystemTime>,
        types: ProfileTypes,
    ) -> Result<u64, SegmentError> {
        let losses = self.losses()?.into_iter().filter(|[.., number]| is_among(*number, types));
        let shares = losses.map(|[start, end, samples, _]| {
            let length = i128::from(end - start).max(1);
            let before = |time| {
                i128::from(samples) * i128::from(time::milliseconds(time) - start).clamp(0, length)
                    / length
            };
            (before(range.end) - before(range.start)) as u64
        });
        Ok(shares.fold(0, u64::saturating_add))
    }

    /// `progress` is told the bytes taken so far, and may stop the reading.
    pub fn sets<E: From<SegmentError>>(
        &self,
        progress: impl Fn(usize) -> Result<(), E>,
    ) -> Result<SetDictionary, E> {
        let mut sets = SetDictionary::default();
        self.dictionary(SETS, |records| {
            sets.read(records).map_err(SegmentError::from)?;
            progress(sets.memory())
        })?;
        Ok(sets)
    }

    pub fn code<E: From<SegmentError>>(
        &self,
        progress: impl Fn(usize) -> Result<(), E>,
    ) -> Result<StackDictionary, E> {
        let mut code = StackDictionary::default();
        self.dictionary(CODE, |records| {
            code.read(records).map_err(SegmentError::from)?;
            progress(code.memory())
        })?;
        Ok(code)
    }

    /// Visits the buckets whose start, type and period are wanted.
    pub fn buckets<E: From<SegmentError>>(
        &self,
        is_wanted: impl Fn(SystemTime, ProfileType, u64) -> bool,
        with_stacks: bool,
        mut visit: impl FnMut(Bucket<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut keys = self.keys()?;
        keys.retain(|&[_, time, number, period]| {
            let start = time::from_milliseconds(time);
            ProfileType::from_number(number).is_some_and(|it| is_wanted(start, it, period as u64))
        });
        let mut unpackers = Default::default();
        keys.into_iter()
            .try_for_each(|key| self.bucket(key, with_stacks, &mut unpackers, &mut visit))
    }

    /// Visits the bucket with one of [`Self::keys`], unless only a newer cairn knows its type.
    pub fn bucket<E: From<SegmentError>>(
        &self,
        [id, time, profile_type, period]: [i64; 4],
        with_stacks: bool,
        unpackers: &mut (Unpacker, Unpacker),
        mut visit: impl FnMut(Bucket<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let sql = match with_stacks {
            true => "SELECT totals, stacks FROM buckets WHERE id = ?",
            false => "SELECT totals FROM buckets WHERE id = ?",
        };
        let mut found = Err(SegmentError::from(Damage("a bucket is missing")));
        self.rows(sql, params![id], |row| {
            found = Ok(());
            let bucket = bucket(row, [time, profile_type, period], with_stacks, unpackers)?;
            bucket.map_or(Ok(()), &mut visit)
        })?;
        Ok(found?)
    }

    /// The ID, time, type and period of every bucket. An index would spare reading them all, but
    /// damage to it could hide a bucket.
    pub fn keys(&self) -> Result<Vec<[i64; 4]>, SegmentError> {
        self.keys_after(0)
    }

    /// Those of all but the first `known` buckets.
    pub fn keys_after(&self, known: usize) -> Result<Vec<[i64; 4]>, SegmentError> {
        const SQL: &str = "SELECT id, time, profile_type, period, checksum FROM buckets";
        let keys = match known {
            0 => self.checked::<4>(SQL)?,
            _ => self.checked(&format!("{SQL} WHERE id > {known}"))?,
        };
        if !keys.iter().map(|[id, ..]| *id).eq(known as i64 + 1..=self.fact("buckets")?) {
            return Err(Damage("a bucket is missing").into());
        }
        Ok(keys)
    }

    /// Adds to `known` what has been written since it was last given.
    pub fn catch_up<E: From<SegmentError>>(
        &self,
        known: &mut Dictionaries,
        progress: impl Fn(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        const SQL: &str = "SELECT id, kind, records FROM dictionaries WHERE id > ? ORDER BY id";
        let (mut unpacker, last_id) = (Unpacker::default(), known.last_id);
        self.rows(SQL, params![last_id], |row| {
            known.add(row, &mut unpacker)?;
            progress(known.memory())
        })
    }

    /// Compares rows with their checksums: all but the buckets if `from` is zero, and the buckets after
    /// the first `from`. Their bytes are taken from `room`. If that runs out, returns where to go on.
    pub fn verify(&self, from: usize, room: &mut usize) -> Result<Option<usize>, SegmentError> {
        let check = |row: &Row<'_>, column: usize, keys: &[i64], room: &mut usize| {
            let body = blob::body(keys, row.get_ref(column)?.as_blob()?)?;
            *room = room.saturating_sub(body.len());
            Ok::<_, SegmentError>(())
        };
        if from == 0 {
            self.spans()?;
            self.losses()?;
            let mut places = BTreeMap::new();
            self.rows("SELECT kind, records FROM dictionaries ORDER BY id", &[], |row| {
                let kind = row.get(0)?;
                let place = places.entry(kind).and_modify(|place| *place += 1).or_insert(0);
                check(row, 1, &[kind, *place], room)
            })?;
        }
        for (at, [id, keys @ ..]) in self.keys()?.into_iter().enumerate().skip(from) {
            self.rows("SELECT totals, stacks FROM buckets WHERE id = ?", params![id], |row| {
                check(row, 0, &keys, room).and_then(|()| check(row, 1, &keys, room))
            })?;
            if *room == 0 {
                return Ok(Some(at + 1));
            }
        }
        Ok(None)
    }

    /// Format 1 has none of these. It left no CPU out, and recorded only CPU time.
    fn optional_fact<T: Default + FromStr<Err = String>>(
        &self,
        name: &str,
    ) -> Result<T, SegmentError> {
        const SQL: &str = "SELECT value FROM facts WHERE name = ?";
        let text: Option<String> = self.0.query_row(SQL, [name], |row| row.get(0)).optional()?;
        text.map_or(Ok(T::default()), |text| text.parse().map_err(SegmentError::Damaged))
    }

    /// The start, end, samples and type of each.
    fn losses(&self) -> Result<Vec<[i64; 4]>, SegmentError> {
        let format: u32 = self.0.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        if format > 1 {
            return self.checked("SELECT start, end, samples, profile_type, checksum FROM losses");
        }
        let losses = self.checked("SELECT start, end, samples, checksum FROM losses")?.into_iter();
        let cpu = ProfileType::Cpu.number().into();
        Ok(losses.map(|[start, end, samples]| [start, end, samples, cpu]).collect())
    }

    fn fact<T: FromSql>(&self, name: &str) -> Result<T, SegmentError> {
        Ok(self.0.query_row("SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))?)
    }

    fn dictionary<E: From<SegmentError>>(
        &self,
        kind: i64,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut unpacker, mut place) = (Unpacker::default(), -1);
        self.rows(
            "SELECT records FROM dictionaries WHERE kind = ? ORDER BY id",
            params![kind],
            |row| {
                place += 1;
                visit(unpack(row, 0, &[kind, place], &mut unpacker)?)
            },
        )
    }

    /// `N` columns, which one more checks.
    fn checked<const N: usize>(&self, sql: &str) -> Result<Vec<[i64; N]>, SegmentError> {
        let mut all = Vec::new();
        self.rows(sql, &[], |row| {
            let mut values = [0; N];
            for (column, value) in values.iter_mut().enumerate() {
                *value = row.get(column)?;
            }
            all.push(values);
            let is_sound = checksum(&values, &[]) == row.get::<_, u32>(N)?;
            is_sound.then_some(()).ok_or(SegmentError::from(Damage("a checksum is wrong")))
        })?;
        Ok(all)
    }

    fn rows<E: From<SegmentError>>(
        &self,
        sql: &str,
        values: &[&dyn ToSql],
        mut visit: impl FnMut(&Row<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.0.prepare_cached(sql).map_err(SegmentError::from)?;
        let mut rows = statement.query(values).map_err(SegmentError::from)?;
        while let Some(row) = rows.next().map_err(SegmentError::from)? {
            visit(row)?;
        }
        Ok(())
    }
}

fn is_among(number: i64, types: ProfileTypes) -> bool {
    ProfileType::from_number(number).is_some_and(|it| types.contains(it))
}

fn span([start, end]: [i64; 2]) -> Range<SystemTime> {
    time::from_milliseconds(start)..time::from_milliseconds(end)
}

fn bucket<'a>(
    row: &'a Row<'_>,
    keys: [i64; 3],
    with_stacks: bool,
    (first, second): &'a mut (Unpacker, Unpacker),
) -> Result<Option<Bucket<'a>>, SegmentError> {
    let totals = unpack(row, 0, &keys, first)?;
    let stacks = if with_stacks { unpack(row, 1, &keys, second)? } else { &[] };
    Ok(ProfileType::from_number(keys[1]).map(|profile_type| Bucket {
        profile_type,
        start: time::from_milliseconds(keys[0]),
        period: keys[2] as u64,
        totals,
        stacks,
    }))
}

fn unpack<'a>(
    row: &'a Row<'_>,
    column: usize,
    keys: &[i64],
    unpacker: &'a mut Unpacker,
) -> Result<&'a [u8], SegmentError> {
    Ok(unpacker.unpack(keys, row.get_ref(column)?.as_blob()?)?)
}
