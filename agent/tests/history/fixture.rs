//! Stores that earlier versions wrote open whole.
//!
//! `fixtures/stores/N` is a store of format N, and is never written again. A new format adds its
//! own: the test below writes it when it is missing, and fails until it is committed.

use std::{fs, path::Path, sync::Arc};

use cairn_formats::ProfileFormat;
use cairn_profile::{
    Frame, FrameKind, Module, Profile, ProfileType, Reason, Sample, Stack, Summary, TypeCounts,
};
use cairn_store::{FORMAT_VERSION, Selection, Store, StoreSettings};

use crate::made::{at, budget, files, many_stacks, open, sample, settings, text};

/// One of each thing that a segment can hold. Later formats may add to a copy, and not change it.
fn samples(version: u32) -> Vec<Sample> {
    let module = Some(Arc::new(Module::new("app", "abcdef01")));
    let main = Frame {
        module,
        file: Some("main.c".into()),
        line: 12,
        ..Frame::new("main", FrameKind::Native)
    };
    let inlined = Frame {
        name: "parse;\n</script>".into(),
        inlined: true,
        function_file: (version >= 2).then(|| "parse.h".into()),
        ..main.clone()
    };
    let frames = [
        main,
        inlined,
        Frame::new("[jit]", FrameKind::Jit),
        Frame::new("vfs_read", FrameKind::Kernel),
    ];
    let stack = |depth: usize, reason| {
        Arc::new(Stack::new(frames[..depth].iter().cloned().map(Arc::new).collect(), reason))
    };
    let mut samples = vec![sample(1, "comm=app pid=7 pod=web-1", "main;f"); 3];
    samples.extend([
        Sample {
            stack: stack(4, None),
            profile_type: ProfileType::Cpu,
            value: 52_631_578,
            ..sample(12, "comm=app pid=8", "")
        },
        Sample { stack: stack(2, Some(Reason::NoCfi)), ..sample(12, "comm=app pid=007", "") },
        Sample { stack: stack(0, Some(Reason::Abi32Bit)), ..sample(25, "", "") },
    ]);
    samples.extend(many_stacks(100, 200));
    samples
}

/// Format 2 has these too.
fn of_other_types() -> [Sample; 3] {
    let of = |profile_type, value, count, labels, stack| Sample {
        profile_type,
        value,
        count,
        ..sample(105, labels, stack)
    };
    [
        of(
            ProfileType::OffCpu,
            1 << 26,
            70,
            "comm=app pid=7 thread_state=sleeping waiting_for=lock",
            "main;lock",
        ),
        of(ProfileType::Memory, 1 << 16, 32, "comm=app pid=7 page_kind=anonymous", "main;grow"),
        of(ProfileType::Resident, 1 << 12, 1000, "comm=app pid=7", ""),
    ]
}

/// A segment that was closed, and one with its log as a kill leaves it.
fn write(to: &Path) {
    let directory = tempfile::tempdir().unwrap();
    let all = samples(FORMAT_VERSION);
    let (store, mut writer) = open(directory.path());
    for (range, part) in [(0..10, &all[..3]), (10..20, &all[3..5]), (20..30, &all[5..6])] {
        store.add(part);
        writer.flush(at(range.start)..at(range.end), 1);
    }
    drop((store, writer));
    let types = "all".parse().unwrap();
    let (store, mut writer) =
        Store::open(StoreSettings { types, ..settings(directory.path()) }).unwrap();
    store.add(&all[6..]);
    store.add(&of_other_types());
    writer.flush(at(100)..at(110), TypeCounts::from_iter([(ProfileType::OffCpu, 5)]));
    copy(directory.path(), to);
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.join("segments")).unwrap();
    for file in files(from, "segments").iter().filter(|it| !it.to_string_lossy().ends_with("-shm"))
    {
        fs::copy(file, to.join("segments").join(file.file_name().unwrap())).unwrap();
    }
}

fn entries(profile: &Profile) -> Vec<String> {
    let entries = profile.entries().map(|entry| {
        let frames: Vec<_> = entry
            .frames
            .to_vec()
            .into_iter()
            .map(|frame| &profile.frames()[frame as usize])
            .collect();
        format!(
            "{:?} {frames:?} {:?}",
            profile.label_sets()[entry.label_set as usize],
            entry.weights
        )
    });
    std::collections::BTreeSet::from_iter(entries).into_iter().collect()
}

#[test]
fn a_store_of_each_format_gives_back_what_was_put_in() {
    for version in 1..=FORMAT_VERSION {
        let mut expected = Profile::default();
        expected.extend(&samples(version));
        let kept =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/stores/{version}"));
        if !kept.exists() && version == FORMAT_VERSION {
            write(&kept);
            panic!("wrote {}. Commit it", kept.display());
        }
        let directory = tempfile::tempdir().unwrap();
        copy(&kept, directory.path());
        let (store, _writer) = open(directory.path());
        let by = ["pid", "pod"].map(String::from);
        let found = store.profile(&(at(0)..at(110)).into(), None, &by, &budget()).unwrap();
        assert_eq!(entries(&found), entries(&expected), "{}", text(ProfileFormat::Folded, &found));
        assert_eq!((found.summary.lost, found.summary.gaps), (3, vec![at(30)..at(100)]));
        assert!(["comm", "pid", "pod"].iter().all(|name| store.label_names().contains(*name)));
        for (sample, lost) in of_other_types().iter().zip([5, 0]).filter(|_| version >= 2) {
            let selection =
                Selection { profile_type: sample.profile_type, ..(at(0)..at(110)).into() };
            let Summary { total, gaps, resident, lost: found, .. } =
                store.profile(&selection, None, &[], &budget()).unwrap().summary;
            assert_eq!((total, gaps, found), (sample.weight(), vec![at(0)..at(100)], lost));
            let sizes = Vec::from_iter(resident.iter().flat_map(|it| it.points.clone()));
            assert_eq!(sizes, Vec::from_iter((lost == 0).then_some((at(100), 1000 << 12))));
        }
    }
}
