//! Takes out of a difference what changes from build to build while the program stays the same.

use std::sync::Arc;

use foldhash::HashMap;
use regex::regex;

use super::{Frame, FrameKind, LabelSet, Labels, Profile, StackPath};

impl Profile {
    /// If it is a difference, a copy in which a function is one whether or not the compiler has inlined or
    /// cloned it, and a program is one whatever its binary is called.
    pub fn lined_up(&self) -> Option<Self> {
        self.base.as_ref()?;
        let names = Vec::from_iter(self.frames().iter().map(|it| without_clone_suffix(&it.name)));
        let mut forms = HashMap::default();
        for (frame, name) in self.frames().iter().zip(&names) {
            let (kind, inlined) =
                forms.entry((name, frame.kind.mark(false))).or_insert((frame.kind, true));
            (*kind, *inlined) = (frame.kind.max(*kind), *inlined && frame.inlined);
        }
        let frame = |index: usize| {
            let (frame, name) = (&self.frames()[index], &names[index]);
            let (known, inlined) = forms[&(name, frame.kind.mark(false))];
            // A folded file tells no more of a kind than its mark.
            let is_vague =
                matches!(frame.kind, FrameKind::Native | FrameKind::Jit) && frame.module.is_none();
            let kind = if is_vague { known } else { frame.kind };
            let new = Frame { name: (**name).into(), kind, inlined, ..Frame::clone(frame) };
            (new != **frame).then(|| vec![Arc::new(new)])
        };
        let renamed = self.renamed_process();
        let label_set = |old: &LabelSet| match renamed {
            Some(names) if names.contains(&old.labels.get(Labels::COMM)) => {
                let comm = Labels::from_iter([(Labels::COMM, names.join(" → "))]);
                LabelSet { labels: comm.with(old.labels.iter()).into(), ..old.clone() }
            }
            _ => old.clone(),
        };
        Some(self.rewritten(label_set, frame))
    }

    /// The base's name and the selection's, if each side is mostly one process that the other lacks, and
    /// over a fifth of the selection is in functions that the base has too.
    fn renamed_process(&self) -> Option<[&str; 2]> {
        let mut values = HashMap::<&str, [u64; 2]>::default();
        let mut in_base = foldhash::HashSet::default();
        // The kernel and the C library are in all programs.
        let innermost = |frames: StackPath| {
            let mut frames = frames.innermost_first().map(|it| &self.frames()[it as usize]);
            let own = frames.find(|it| it.kind != FrameKind::Kernel && !it.is_in_library());
            own.map(|it| without_clone_suffix(&it.name))
        };
        for entry in self.entries() {
            let sums = values.entry(self.labels_of(&entry).get(Labels::COMM)).or_default();
            let [base, selected] = [entry.weights.base, entry.weights.selected].map(|it| it.value);
            *sums = [sums[0].saturating_add(base), sums[1].saturating_add(selected)];
            in_base.extend((base > 0).then(|| innermost(entry.frames)).flatten());
        }
        let alike = self
            .entries()
            .filter(|it| innermost(it.frames).is_some_and(|it| in_base.contains(&it)));
        let totals = [self.base.as_ref()?.summary.total.value, self.summary.total.value];
        let is_same_program =
            alike.map(|it| it.weights.selected.value).fold(0, u64::saturating_add) > totals[1] / 5;
        let [old, new] = [0, 1].map(|side| {
            let mut processes = values.iter();
            processes
                .find(|(_, it)| it[side] > totals[side] / 2 && it[1 - side] == 0)
                .map(|it| *it.0)
        });
        let is_split = self.group_by.iter().any(|it| it == Labels::COMM);
        Some([old?, new?]).filter(|_| is_same_program && !is_split)
    }
}

/// gcc numbers its copies of a function anew in each build.
fn without_clone_suffix(name: &str) -> std::borrow::Cow<'_, str> {
    let suffixes =
        regex!(r"(\.(cold|constprop|isra|lto_priv|part)(\.[0-9]+)+|\.cold$| \[clone [^\]]*\])+$");
    suffixes.replace(name, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_compilers_suffixes_are_dropped() {
        for name in
            ["f.constprop.0.isra.1", "f.cold", "f.part.3.cold", "f [clone .isra.0] [clone .cold]"]
        {
            assert_eq!(without_clone_suffix(name), "f");
        }
        for name in ["main.part", "main.run.func1.2", "a.cold.b"] {
            assert_eq!(without_clone_suffix(name), name);
        }
    }
}
