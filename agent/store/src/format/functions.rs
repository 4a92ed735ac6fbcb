//! What each function of a segment takes, as a rollup keeps it.
//!
//! A record has the fingerprint of a definition in 8 bytes, a frame? with that definition, and three counts of
//! samples: its own, its total, and what of that has a namesake further out.

use cairn_profile::{
    DefinitionCost, ROOT, Weight,
    costs::{self, BRANCH_BYTES, Visit},
};
use foldhash::HashMap;

use super::{
    Damage,
    bytes::{ByteReader, put, put_optional},
    code::StackDictionary,
};

/// What the frames with one definition take.
#[derive(Clone, Copy, Default)]
pub struct FunctionSum {
    /// It is the same in every segment.
    pub fingerprint: u64,
    /// One of them, or none for the samples without frames.
    pub frame: Option<u32>,
    pub cost: DefinitionCost,
}

/// The most bytes that [`sums`] takes.
pub fn memory_for(code: &StackDictionary) -> usize {
    2 * BRANCH_BYTES * code.stacks() + (size_of::<FunctionSum>() + 64) * code.frames()
}

/// Those of the functions that have any of `weights`, which are by stack.
pub fn sums(code: &StackDictionary, weights: &[Weight]) -> Vec<FunctionSum> {
    let mut sums = vec![FunctionSum::default()];
    // By the fingerprint that namesakes share, the first of them. By their own, the others.
    let (mut firsts, mut others) = (HashMap::default(), HashMap::default());
    firsts.reserve(code.frames() / 2);
    let of_frame = code.definition_fingerprints().zip(0..).map(|([fingerprint, shared], frame)| {
        let new = sums.len() as u32;
        let first = *firsts.entry(shared).or_insert(new);
        let is_first = first == new || sums[first as usize].fingerprint == fingerprint;
        let own = if is_first { first } else { *others.entry(fingerprint).or_insert(new) };
        if own == new {
            sums.push(FunctionSum { fingerprint, frame: Some(frame), ..FunctionSum::default() });
        }
        [own, first]
    });
    let of_frame = Vec::from_iter(of_frame);
    drop((firsts, others));

    // Around the node at hand: how many frames of each there are, and how many of its namesakes.
    let mut open = vec![[0u32; 2]; sums.len()];
    let (ends, weight) = (&code.ends()[..weights.len()], |stack| weights[stack as usize]);
    costs::weigh(code.nodes(), ends.iter().copied(), weight, |frame, visit| {
        let [own, first] = of_frame[frame as usize].map(|it| it as usize);
        match visit {
            Visit::Enter => {
                open[own][0] += 1;
                open[first][1] += 1;
            }
            Visit::Own(weight) => sums[own].cost.own += weight,
            Visit::Leave(sum) => {
                open[own][0] -= 1;
                open[first][1] -= 1;
                if open[own][0] == 0 {
                    sums[own].cost.total += sum;
                }
                if open[first][1] == 0 {
                    sums[own].cost.outermost += sum;
                }
            }
        }
    });
    for (_, &own) in ends.iter().zip(weights).filter(|(node, _)| **node == ROOT) {
        sums[0].cost += DefinitionCost { own, total: own, outermost: own };
    }
    sums.retain(|it| it.cost.total != Weight::default());
    sums
}

pub fn encode(out: &mut Vec<u8>, sums: &[FunctionSum]) {
    for FunctionSum { fingerprint, frame, cost: DefinitionCost { own, total, outermost } } in sums {
        out.extend(fingerprint.to_le_bytes());
        put_optional(out, *frame);
        [own.samples, total.samples, total.samples - outermost.samples]
            .into_iter()
            .for_each(|count| put(out, count));
    }
}

/// Each sample has the value `period`.
pub fn decode(records: &[u8], period: u64) -> Result<Vec<FunctionSum>, Damage> {
    let (mut cursor, mut sums) = (ByteReader(records), Vec::with_capacity(records.len() / 12));
    while let Some((fingerprint, rest)) = cursor.0.split_first_chunk() {
        cursor.0 = rest;
        let frame = cursor.small()?.checked_sub(1);
        let (own, total, inner) = (cursor.number()?, cursor.number()?, cursor.number()?);
        let [own, total, outermost] =
            [own, total, total.saturating_sub(inner)].map(|samples| Weight::of(samples, period));
        let (fingerprint, cost) =
            (u64::from_le_bytes(*fingerprint), DefinitionCost { own, total, outermost });
        sums.push(FunctionSum { fingerprint, frame, cost });
    }
    Ok(sums)
}
