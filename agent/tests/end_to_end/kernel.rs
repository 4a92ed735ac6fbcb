//! What is checked on each kernel that boots in a guest. One boot serves it all.

use crate::support::{Fixture, Lab, Recorded, fixture, from_main, from_thread, guest};

// When emulated, starting and ending a program can take 100 ms, which must stay well under 1%.
const SCRIPT: &str = r#"
uname -r
cairn doctor
record deep -- chain deep 20000

hierarchy() { mkdir "/tmp/$1"; mount -t "$2" -o "$3" none "/tmp/$1"; mkdir -p "/tmp/$1/in/below"; }
hierarchy v1 cgroup pids
hierarchy v2 cgroup2 rw
bystander deep 600000 &
bystander=$!

chain threads 600000 &
sleep 1
record threads -d 3 --pid $!
echo $! >/tmp/v1/in/below/cgroup.procs
record v1 -d 3 --cgroup /tmp/v1/in
kill $!

chain syscalls 600000 &
sleep 1
echo $! >/tmp/v2/in/below/cgroup.procs
record syscalls -d 3 --cgroup /tmp/v2/in
kill $!

record all -d 3 --all
kill $bystander

echo confidentiality >/sys/kernel/security/lockdown
! cairn doctor >locked
"#;

pub fn check(version: &str) {
    let (chain, bystander) =
        (fixture("chain.c"), Fixture::new("chain.c").named("bystander").build());
    let lab = Lab::new();
    let ended = guest::run(&lab, version, &[&chain, &bystander], SCRIPT).expect(0);
    assert!(ended.stdout.starts_with(&format!("{version}.")), "{ended}");
    let read = |name| Recorded::read(lab.directory(), name);

    let deep = from_main(&[]).recursing("descend", 90).then(&["leaf"]);
    let command = read("deep");
    command.assert_chain(&deep);
    assert!(command.share(command.counter("walked_in_kernel")) >= 0.9, "{command}");

    for name in ["threads", "v1"] {
        let recorded = read(name);
        recorded.assert_chain(&from_thread(&["worker", "outer", "middle", "leaf"]));
        assert_eq!(recorded.comms(), ["chain"].into(), "{name}");
    }

    let syscalls = read("syscalls");
    syscalls.assert_chain(&from_main(&["reader"]).and_below());
    let reading = syscalls.count_where(|line| line.kernel.iter().any(|frame| frame == "vfs_read"));
    assert!(syscalls.share(reading) >= 0.9, "{syscalls}");

    let all = read("all");
    let busy = all.count_where(|line| line.comm == "bystander");
    // Its share of the two CPUs depends on cairn's own work, and on the load outside the guest.
    let right = all.count_with(&deep);
    assert!(busy >= 100 && right * 100 >= busy * 99, "{right} of {busy} are right: {all}");
    assert!(!all.comms().iter().any(|comm| comm.starts_with("swapper")), "idle is left out: {all}");

    assert!(lab.read("locked").contains("lockdown=integrity"));
}
