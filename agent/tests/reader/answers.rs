//! The answers are those of the libraries, called directly.

use std::{
    fs::{self, File},
    io::Write,
    os::fd::AsFd,
    path::Path,
    sync::Arc,
    thread,
};

use bytemuck::Zeroable;
use cairn_ebpf::interpreted::{CodeHead, FILE_BYTES, Language, NAME_BYTES, Text};
use cairn_objects::Headers;
use cairn_profile::{Frame, FrameKind, Module, Reason};
use cairn_reader::{Input, ReadError};
use cairn_unwind_tables::{
    Cfi, Table,
    elf::Elf,
    lookahead::{self, Resumption},
};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{
    rig::{Rig, input, locate},
    workshop::{LIBC, LIBSTDCXX, LIMIT, Workshop, file_addresses},
};

fn open(path: &str) -> Elf {
    Elf::open(File::open(path).unwrap()).unwrap()
}

#[test]
fn headers_tables_and_rows_are_the_librarys() {
    let rig = Rig::new();
    for path in [LIBC, LIBSTDCXX] {
        let (elf, cfi) = (open(path), Cfi::read(&open(path), None).unwrap());
        let (headers, interpreter) = input(path, |file| rig.headers(file)).unwrap();
        assert_eq!(format!("{headers:?}"), format!("{:?}", Headers::of(&elf)));
        assert_eq!(interpreter, None);
        let table = input(path, |file| rig.table(file, u64::MAX)).unwrap();
        assert!(table == Table::build(&elf, &cfi).unwrap());
        let addresses = Vec::from_iter(cfi.functions().flat_map(|it| [it.start, it.end]));
        let rows = input(path, |file| rig.rows(file, &addresses)).unwrap();
        assert!(
            rows.len() > 1000 && rows.into_iter().eq(addresses.iter().map(|it| cfi.row_at(*it)))
        );
    }
    assert_eq!((rig.processes("cairn-reader").len(), rig.fault("readers_lost")), (1, 0));
}

#[test]
fn names_are_the_librarys_wherever_the_debug_data_is() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    shop.run(
        "g++ -O2 -g $SRC/inlined.cpp -o full; g++ -O2 -g -gsplit-dwarf $SRC/inlined.cpp -o split
         objcopy --only-keep-debug --compress-debug-sections full linked.debug
         objcopy --strip-all --add-gnu-debuglink=linked.debug full linked",
    );
    for file in ["full", "split", "linked"] {
        let addresses = shop.instructions(file);
        let expected = shop.frames(file, LIMIT, &addresses);
        assert!(expected.iter().flatten().any(|frame| frame.inlined && frame.line > 0), "{file}");
        let named = rig.name(&shop, file, &addresses, false).unwrap();
        assert!(!named.lacks_debug_data && named.frames.len() == addresses.len());
        for (frames, expected) in named.frames.iter().zip(&expected) {
            assert!(frames == expected || expected.is_empty() && frames[0].name.starts_with("+0x"));
        }
    }
}

#[test]
fn code_without_a_symbol_goes_by_its_function_until_debug_data_is_installed() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    shop.split_program("");
    let main = shop.address("full", "main");
    let ask = |search_again| {
        let named = rig.name(&shop, "program", &[main + 1], search_again).unwrap();
        (named.frames[0][0].name.to_string(), named.lacks_debug_data, named.supersedes)
    };
    assert_eq!(ask(false), (format!("+{main:#x}"), true, true));
    assert_eq!(ask(true), (format!("+{main:#x}"), true, false));
    shop.run(&format!("install -D program.debug {}", shop.build_id_path("program")));
    assert_eq!(ask(true), ("main".into(), false, true));
    assert_eq!(ask(false), ("main".into(), false, false));
}

#[test]
fn the_places_that_had_no_debug_data_are_looked_at_again_without_a_reader() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    shop.split_program("");
    let main = shop.address("full", "main");
    let missed = |search_again| rig.name(&shop, "program", &[main], search_again).unwrap().missed;
    let places = missed(false).unwrap();
    assert_eq!((missed(false), missed(true)), (Some(Vec::new()), Some(places.clone())));
    let root = |path: &Path| locate(shop.path("").join(path.strip_prefix("/").unwrap()));
    assert!(!rig.has_appeared(&[&root], &places));
    // Only the reader can tell that it is the wrong one, or when it is replaced.
    shop.run(&format!("install -D {LIBC} {}", shop.build_id_path("program")));
    assert!(rig.has_appeared(&[&root], &places));
    assert_eq!(missed(true), None);
}

#[test]
fn what_cannot_be_read_is_refused_by_a_reader_that_lives_on() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    shop.run(&format!("echo secret >text; touch empty; head -c 100 {LIBC} >short; mkfifo fifo"));
    let reason = |error| match error {
        ReadError::Refused(reason, _) => Some(reason),
        other => (other != ReadError::NotElf).then(|| panic!("{other}")),
    };
    let of = |name| reason(input(shop.path(name), |file| rig.headers(file)).unwrap_err());
    assert_eq!(
        ["text", "empty", "short", "fifo"].map(of),
        [None, None, Some(Reason::MalformedFile), Some(Reason::UnreadableFile)]
    );
    let too_large = input(LIBC, |file| rig.table(file, 1000)).unwrap_err();
    assert_eq!((reason(too_large), rig.fault("readers_lost")), (Some(Reason::MemoryLimit), 0));
}

#[test]
fn a_memfd_is_a_file_and_frames_share_their_module() {
    let mut memory = File::from(memfd_create("image", MemfdFlags::CLOEXEC).unwrap());
    memory.write_all(&fs::read(LIBC).unwrap()).unwrap();
    let place =
        locate(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&memory))).unwrap();
    let file = Input { id: 0, place: place.as_fd(), path: Path::new("[vdso]"), roots: &[] };
    let module = Arc::new(Module::new("libc", "ab"));
    let address = Workshop::new().address(&format!("-D --without-symbol-versions {LIBC}"), "qsort");
    let named = Rig::new().names(&file, &module, &file_addresses(&[address]), false).unwrap();
    let frame = &named.frames[0][0];
    assert!(&*frame.name == "qsort" && Arc::ptr_eq(frame.module.as_ref().unwrap(), &module));
}

#[test]
fn a_processs_memory_is_compared_and_looked_ahead_in() {
    // pop rbx; ret
    let (rig, code) =
        (Rig::new(), std::hint::black_box([[0x5b, 0xc3].as_slice(), &[0; 256]].concat()));
    let memory = File::open("/proc/self/mem").unwrap();
    let place = Resumption { address: code.as_ptr() as u64, follows_call: false };
    let (expected, _) = lookahead::search(place, |at, to: &mut [u8]| {
        to.copy_from_slice(&code[(at - place.address) as usize..][..to.len()])
    });
    assert_eq!(expected.offset(), 16);
    assert_eq!(rig.look_ahead(memory.as_fd(), &[place]).unwrap().0, [expected]);
    let copy = fs::read(LIBC).unwrap();
    let is_copy = |offset| {
        let probes = [(0, copy.as_ptr() as u64, 256), (offset, copy.as_ptr() as u64 + 512, 256)];
        input(LIBC, |file| rig.is_copy(file, memory.as_fd(), &probes)).unwrap()
    };
    assert!(is_copy(512) && !is_copy(513));
}

#[test]
fn a_perf_map_is_followed_and_kept_until_its_process_is_forgotten() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    shop.run("printf '10 10 one\\n20 10 two\\n' >map");
    let map = locate(shop.path("map")).unwrap();
    let ask = |process, map| {
        let names =
            rig.generated(process, [map, None], &[0x1f, 0x20, 0x30]).unwrap().names.into_iter();
        let shown = |(frames, age): (Vec<Frame>, Option<_>)| {
            format!("{}{}", frames[0].name, if age.is_some() { "'" } else { "" })
        };
        Vec::from_iter(names.map(|name| name.map_or("-".into(), shown))).join(" ")
    };
    assert_eq!((ask(1, None), rig.processes("cairn-reader")), ("- - -".into(), vec![]));
    assert_eq!(ask(1, Some(map.as_fd())), "one two -");
    shop.run("echo '20 20 three' >>map");
    assert_eq!([ask(1, None), ask(2, None)], ["one two -", "- - -"]);
    assert_eq!(ask(1, Some(map.as_fd())), "one three' three'");
    rig.forget_process(1);
    assert_eq!(ask(1, None), "- - -");
}

#[test]
fn perf_maps_past_their_limit_are_counted_and_still_name_everything() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    let lines = (1..100_000).map(|number| format!("{number:x} 1 function{number}\n"));
    fs::write(shop.path("map"), String::from_iter(lines)).unwrap();
    let map = locate(shop.path("map")).unwrap();
    for process in [1, 2, 3, 1] {
        let names = rig.generated(process, [Some(map.as_fd()), None], &[7]).unwrap().names;
        assert_eq!(names, [Some((vec![Frame::new("function7", FrameKind::Jit)], None))]);
    }
    assert!(rig.fault("perf_map_entries_evicted") > 200_000 && rig.memory() < 12 << 20);
}

#[test]
fn an_interpreter_is_recognised_and_its_functions_are_named() {
    let (rig, shop) = (Rig::new(), Workshop::new());
    shop.run(
        r#"echo '__attribute__((section(".PyRuntime"))) long state[128] = {1};
                 const char tag[] = "cpython-310";' | gcc -shared -xc - -o python"#,
    );
    let (_, found) = input(shop.path("python"), |file| rig.headers(file)).unwrap();
    let state = shop.address("python", "state");
    assert!(matches!(found.map(|it| it.place), Some(Ok((address, _))) if address.0 == state));

    let record = |name: &str, file: &str| {
        let text = |it: &str| Text { length: it.len() as u16, width: 1 };
        let head = CodeHead {
            language: Language::PYTHON,
            version: 10,
            first_line: 7,
            name: text(name),
            file: text(file),
            ..CodeHead::zeroed()
        };
        let texts = format!("{name:\0<NAME_BYTES$}{file:\0<FILE_BYTES$}{:\0<NAME_BYTES$}", "");
        // Four bytes on the next line, and four on the second after that.
        [bytemuck::bytes_of(&head), texts.as_bytes(), &[4, 1, 4, 2]].concat()
    };
    let (work, hidden) = (record("work", "a.py"), record("__init__", "__init__"));
    let named = rig.functions(&[(&work, &[0, 6]), (&hidden, &[0]), (&work[..50], &[0])]).unwrap();
    let at = |line| {
        Some(vec![Frame {
            file: Some("a.py".into()),
            line,
            ..Frame::new("work", FrameKind::Python)
        }])
    };
    assert_eq!(named, [vec![at(8), at(10)], vec![Some(vec![])], vec![None]]);
}

#[test]
fn many_threads_get_their_own_answers_from_few_readers() {
    let rig = Rig::new();
    let tables = [LIBC, LIBSTDCXX].map(|path| (path, input(path, |it| rig.table(it, u64::MAX))));
    thread::scope(|scope| {
        for (path, table) in tables.iter().cycle().take(32) {
            scope.spawn(|| {
                assert!(table.is_ok() && input(*path, |file| rig.table(file, u64::MAX)) == *table);
                rig.assert_works();
            });
        }
    });
    assert!(rig.processes("cairn-reader").len() <= 13 && rig.fault("readers_lost") == 0);
}
