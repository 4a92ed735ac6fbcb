//! What a profiled process cannot make cairn open. Each such file has `bait` in its path.

use std::fs;

use crate::{
    namespace::Host,
    profile::Profile,
    programs::one,
    support::{Chain, from_main},
};

/// Runs `script`, and gives cairn's calls of `open`, with the path that each came to.
#[track_caller]
fn trace(host: &Host, script: &str) -> (Profile, Vec<String>) {
    let strace = "strace -D -ff -y --seccomp-bpf -e trace=open,openat,openat2 -o calls/of";
    let profile = host.profile(&format!("mkdir calls; under='{strace}' rate=499\n{script}"));
    let files = fs::read_dir(host.path("calls")).unwrap();
    let calls: String = files.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    assert!(calls.contains("one.so>"), "the trace must show what is opened:\n{calls}");
    (profile, calls.lines().map(String::from).collect())
}

/// `O_PATH` finds a file without opening it, and is harmless to a device or a FIFO.
#[track_caller]
fn assert_no_bait_taken(calls: &[String]) {
    let came_to = |call: &str, word| call.rsplit_once(" = ").is_some_and(|it| it.1.contains(word));
    let taken = calls.iter().filter(|call| came_to(call, "bait") && !call.contains("O_PATH"));
    assert_eq!(taken.collect::<Vec<_>>(), [""; 0]);
}

/// `spoil KIND PATH` makes PATH in the jail lead to bait. What was there is moved out of the jail,
/// so that it would pass every check of its identity. The FIFO has a writer, so an open would
/// succeed. The keeper makes cairn hold the jail's root.
const JAIL: &str = r#"
furnish jail; mkdir bait
mkfifo jail/bait-fifo; exec 9<>jail/bait-fifo
mknod jail/bait-device c 1 3
kinds='absolute relative magic fifo device'
spoil() {
    mv jail$2 bait/$1
    case $1 in
    absolute) ln -s $PWD/bait/$1 jail$2 ;;
    relative) ln -s ../../../../../../../../..$PWD/bait/$1 jail$2 ;;
    magic) ln -s /proc/1/root$PWD/bait/$1 jail$2 ;;
    fifo | device) ln -s /bait-$1 jail$2 ;;
    esac
}
mkdir jail/proc; mount -t proc proc jail/proc
jailed() { chroot jail /app/puppet "$@"; }
start
jailed load /app/one.so name keeper one 300 pause /kept &
await jail/kept
"#;

#[test]
fn a_mapped_files_path_cannot_be_swapped_for_a_way_out_a_fifo_or_a_device() {
    let script = "freeze
        for kind in $kinds untouched; do
            cp one.so jail/$kind.so
            jailed load /$kind.so name $kind one 40
        done
        for kind in $kinds; do spoil $kind /$kind.so; done
        thaw; sleep 1";
    let (profile, calls) = trace(&Host::new(), &[JAIL, script].concat());
    assert_no_bait_taken(&calls);
    assert!(profile.of("untouched").with(&one()).samples() >= 10, "{}", profile.of("untouched"));
    for kind in ["absolute", "relative", "magic", "fifo", "device"] {
        let part = profile.of(kind);
        assert!(part.incomplete().samples() >= 10 && part.with(&one()).samples() == 0, "{part}");
    }
}

/// `split PATH` puts a stripped `one.so` there, with a debuglink to `PATH.debug`.
const SPLIT: &str = r#"
split() {
    objcopy -R .note.gnu.build-id one.so $1
    objcopy --only-keep-debug $1 $1.debug
    objcopy --strip-all --add-gnu-debuglink=$1.debug $1
}
"#;

fn unnamed() -> Chain {
    from_main(&["act", "with_one", "*.so+0x*", "*.so+0x*"])
}

#[test]
fn a_debuglink_cannot_lead_to_a_way_out_a_fifo_or_a_device() {
    let script = "for kind in $kinds untouched; do split jail/$kind.so; done
        for kind in $kinds; do spoil $kind /$kind.so.debug; done
        for kind in $kinds untouched; do jailed load /$kind.so name $kind one 300; done";
    let (profile, calls) = trace(&Host::new(), &[JAIL, SPLIT, script].concat());
    assert_no_bait_taken(&calls);
    profile.of("untouched").assert_whole(&one(), 300);
    for kind in ["absolute", "relative", "magic", "fifo", "device"] {
        profile.of(kind).assert_whole(&unnamed(), 300);
    }
}

#[test]
fn a_debuglink_is_not_followed_to_the_same_path_outside_the_root() {
    let script = "mkdir -p jail$PWD/twin twin
        split jail$PWD/twin/bait
        mv jail$PWD/twin/bait jail$PWD/twin/linked.so
        mv jail$PWD/twin/bait.debug twin
        jailed load $PWD/twin/linked.so name linked one 300";
    let (profile, calls) = trace(&Host::new(), &[JAIL, SPLIT, script].concat());
    assert_no_bait_taken(&calls);
    profile.of("linked").assert_whole(&unnamed(), 300);
}

#[test]
fn no_environment_or_command_line_of_another_process_is_opened() {
    let script = "./puppet load ./one.so pause paused one 300 & old=$!
        await paused; start; rm paused; wait $old
        unshare --pid --fork --mount-proc ./puppet load ./one.so one 300";
    let (profile, calls) = trace(&Host::new(), script);
    profile.of("puppet").assert_whole(&one(), 600);
    let is_secret = |call: &&String| call.contains("environ") || call.contains("cmdline");
    let others = calls.iter().filter(is_secret).filter(|call| !call.contains("\"/proc/cmdline\""));
    assert_eq!(others.collect::<Vec<_>>(), [""; 0]);
}
