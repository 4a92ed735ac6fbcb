//! Finds the rule for a pc: in the cache, or else by span, hint and row.

use cairn_unwind_tables::{
    Kind, Pc, Rule,
    shard::{self, Words},
};

use super::{
    maps::{self, cpu},
    verifier::{bounded, fresh, word_at},
};
use crate::{
    cpu::{CACHED_RULES, Counter, Cpu},
    mapping_set::{ARENA_BYTES, Arena, HEADER_BYTES, Location, MAX_SPANS, Span, SpanKind},
    record::End,
};

const SPAN_BYTES: u64 = size_of::<Span>() as u64;

impl Words for Arena {
    #[inline(always)]
    fn word_at(&self, position: u64) -> u64 {
        // SAFETY: an arena has slack after its last position.
        unsafe { word_at::<ARENA_BYTES>(self.0.as_ptr(), position) }
    }
}

#[inline(always)]
fn slot(key: u64) -> usize {
    let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (64 - CACHED_RULES.ilog2())) as usize
}

/// The rule for `pc`. If there is none, the sample's `end` is set, and the rule is not plain.
#[inline(always)]
pub fn rule(cpu: &Cpu, pc: Pc) -> Rule {
    let key = pc.address().0 ^ fresh(&cpu.set.salt);
    let cached = &cpu.cache[slot(key)];
    if fresh(&cached.key) == key {
        return fresh(&cached.rule);
    }
    core::hint::cold_path();
    bytemuck::cast(find_rule(fresh(&cpu.sample.header.cpu), pc.address().0))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_rule(cpu_number: u32, pc: u64) -> u64 {
    const NONE: Rule = Rule::of(Kind::Invalid);
    let Some(cpu) = cpu(cpu_number) else { return bytemuck::cast(NONE) };
    cpu.count(Counter::CacheMisses);
    bytemuck::cast(match search(cpu, pc) {
        Ok(rule) => {
            let key = pc ^ cpu.set.salt;
            let cached = &mut cpu.cache[slot(key)];
            (cached.key, cached.rule) = (key, rule);
            rule
        }
        Err(end) => {
            cpu.sample.end = end;
            NONE
        }
    })
}

#[inline(always)]
fn search(cpu: &mut Cpu, pc: u64) -> Result<Rule, End> {
    let set = arena(cpu.set.location)?;
    if !holds(&cpu.span, pc) {
        find_span(cpu, set, pc);
    }
    let span = &cpu.span;
    let rule = match fresh(&span.kind) {
        _ if !holds(span, pc) => Err(End::STRAY_FRAME_POINTER),
        SpanKind::SHARD => {
            let offset = pc.wrapping_sub(span.shard_start);
            Ok(shard::rule_at(arena(span.origin)?, span.origin.position(), offset))
        }
        SpanKind::NO_CFI => Ok(Rule::of(Kind::NoCfi)),
        SpanKind::UNUSABLE => Err(End::UNUSABLE_FILE),
        _ => Err(End::DEFERRED),
    };
    // Last of all: if the salt is still there, so was everything that has just been read.
    if set.word_at(cpu.set.location.position()) != cpu.set.salt {
        return Err(End::DEFERRED);
    }
    rule
}

#[inline(always)]
fn arena(location: Location) -> Result<&'static Arena, End> {
    maps::arena(location.arena()).ok_or(End::DEFERRED)
}

#[inline(always)]
fn holds(span: &Span, pc: u64) -> bool {
    fresh(&span.start) <= pc && pc < fresh(&span.end)
}

/// Sets `cpu.span` to the last span that starts at or before `pc`, or else to the first.
#[inline(always)]
fn find_span(cpu: &mut Cpu, set: &Arena, pc: u64) {
    // The bounds of the search pass through the map, or the verifier would follow every path.
    cpu.span.start = cpu.set.location.position() + HEADER_BYTES;
    cpu.span.end = cpu.set.span_count.into();
    for _ in 0..MAX_SPANS.ilog2() {
        let (first, count) = (fresh(&cpu.span.start), fresh(&cpu.span.end));
        if count <= 1 {
            break;
        }
        let middle = first + count / 2 * SPAN_BYTES;
        cpu.span.end = count - count / 2;
        if set.word_at(middle) <= pc {
            cpu.span.start = middle;
        }
    }
    let found = &set.0[bounded::<ARENA_BYTES>(fresh(&cpu.span.start))];
    // SAFETY: spans are aligned, and an arena has room for one at any position.
    let found: &Span = unsafe { &*core::ptr::from_ref(found).cast() };
    cpu.span.start = fresh(&found.start);
    cpu.span.end = fresh(&found.end);
    cpu.span.shard_start = fresh(&found.shard_start);
    cpu.span.origin = fresh(&found.origin);
    cpu.span.kind = fresh(&found.kind);
}
