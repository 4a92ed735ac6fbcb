//! How many stacks `perf record --call-graph dwarf` follows to a root.

use std::{collections::HashMap, fs::File, time::Duration};

use cairn_unwind_tables::{Cfi, FileAddress, Kind, Table, elf::Elf};

use crate::support::Lab;

/// Judges frames by cairn's tables, so that both have the same roots.
#[derive(Default)]
struct Roots(HashMap<String, Option<(Elf, Table)>>);

impl Roots {
    /// `frame` reads `OFFSET NAME (PATH)`.
    fn has(&mut self, frame: &str) -> Option<bool> {
        let offset = u64::from_str_radix(frame.split_whitespace().next()?, 16).ok()?;
        let path = frame.rsplit_once(" (")?.1.strip_suffix(')')?;
        let read = || {
            let file = Elf::open(File::open(path).ok()?).ok()?;
            let table = Table::build(&file, &Cfi::read(&file, None).ok()?).ok()?;
            Some((file, table))
        };
        let (file, table) = self.0.entry(path.into()).or_insert_with(read).as_ref()?;
        let segment = file
            .loaded_segments()
            .find(|it| (it.offset..it.offset + it.file_size).contains(&offset))?;
        let rule = table.rule_at(FileAddress(offset - segment.offset + segment.address.0))?;
        Some(matches!(rule.kind(), Kind::Root | Kind::CoroutineRoot | Kind::Clone))
    }
}

/// Records `command`, and describes the shares of its stacks.
pub fn record(lab: &Lab, command: &[&str]) -> String {
    let record = "perf record -e cpu-clock -F 997 --call-graph dwarf --no-buildid -o perf.data --";
    lab.run(&[&record.split(' ').collect::<Vec<_>>(), command].concat()).expect(0);
    let script = "perf script -i perf.data -F comm,ip,sym,dso --no-inline --max-stack 1024";
    let script = lab.start(&script.split(' ').collect::<Vec<_>>());
    let text = script.wait_within(Duration::from_secs(600)).expect(0).stdout;

    let mut roots = Roots::default();
    let samples: Vec<&str> = text.split_terminator("\n\n").collect();
    // perf may add frames past a root. A thread that is exiting has no user stack.
    let (complete, others): (Vec<&str>, Vec<&str>) = samples.iter().partition(|sample| {
        sample.contains(" do_exit (") || sample.lines().any(|it| roots.has(it) == Some(true))
    });
    // It often stops just short of a root, which costs its user little.
    let nearly = others.iter().filter(|sample| {
        [" __libc_start_", " start_thread ("].iter().any(|name| sample.contains(name))
    });
    let [strict, lenient] = [complete.len(), complete.len() + nearly.count()]
        .map(|count| 100.0 * count as f64 / samples.len() as f64);
    format!("{strict:.2}% of {}, and {lenient:.2}% past main or a thread's start", samples.len())
}
