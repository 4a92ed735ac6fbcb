//! Other namespaces and roots: runc on overlayfs, chroot, and cairn itself in a nested namespace.

use std::{fs, process};

use serde_json::json;

use crate::{
    labels::build_id,
    namespace::{Host, profile},
    profile::Profile,
    programs::{PRELUDE, one, own, two},
    support::fixture,
};

/// The layers are in a file system of their own, since the lab's may be an overlay itself.
const OVERLAY: &str = r#"
mkdir layers root
mount -t tmpfs none layers
mkdir layers/upper layers/work
furnish layers/lower
mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work none root
contain() { runc --root "$PWD/state" run test </dev/null; }
"#;

/// A host whose `contain` runs a puppet with runc.
struct Container {
    host: Host,
    id: String,
}

impl Container {
    fn new(actions: &str) -> Self {
        let (host, id) =
            (Host::with(&[fixture("host/unmount.c")]), format!("{:c>64}", process::id()));
        let arguments: Vec<_> = ["/app/puppet"].into_iter().chain(actions.split(' ')).collect();
        let namespaces = ["pid", "mount", "network", "ipc", "uts"].map(|it| json!({ "type": it }));
        let config = json!({
            "ociVersion": "1.0.2",
            "root": { "path": "root" },
            "hostname": "inside",
            "process": { "args": arguments, "cwd": "/app", "user": { "uid": 0, "gid": 0 } },
            "mounts": [
                { "destination": "/proc", "type": "proc", "source": "proc" },
                { "destination": "/dev", "type": "tmpfs", "source": "tmpfs" },
            ],
            // runc makes a relative cgroup beside or below its own, and removes it at the end.
            "linux": { "namespaces": namespaces, "cgroupsPath": format!("docker-{id}.scope") },
        });
        fs::write(host.path("config.json"), config.to_string()).unwrap();
        Self { host, id }
    }

    #[track_caller]
    fn profile(&self, script: &str) -> Profile {
        self.host.profile(&format!("{OVERLAY}{script}"))
    }

    #[track_caller]
    fn assert_whole_and_labelled(&self, profile: &Profile, milliseconds: u32) {
        profile.of("puppet").assert_whole(&one(), milliseconds);
        let (inside, scope) =
            (profile.of("puppet").with(&one()), format!("docker-{}.scope", self.id));
        inside.assert_label("container_id", &self.id);
        inside.assert_label("unit", &scope);
        inside.assert_label("exe", "/app/puppet");
        inside.assert_label("build_id", &build_id(&self.host.path("puppet")));
        inside.assert_label("user", "root");
        inside.assert_label("host", rustix::system::uname().nodename().to_str().unwrap());
        assert!(inside.values("cgroup").iter().all(|path| path.ends_with(&scope)), "{inside}");
        assert!(!inside.values("pid").contains("1"), "pids are as cairn sees them");
    }
}

#[test]
fn a_container_has_whole_stacks_names_and_labels() {
    let container = Container::new("load ./one.so one 800");
    container.assert_whole_and_labelled(&container.profile("start; contain"), 800);
}

#[test]
fn a_container_that_ran_before_cairn_has_them_too() {
    let container = Container::new("load ./one.so pause paused one 500");
    let script = "contain & runc=$!; await root/app/paused; start; rm root/app/paused; wait $runc";
    container.assert_whole_and_labelled(&container.profile(script), 500);
}

#[test]
fn a_container_that_lives_for_200_ms_has_them_too() {
    let container = Container::new("load ./one.so one 200");
    let profile = container.profile("start; contain; umount -l root layers");
    container.assert_whole_and_labelled(&profile, 200);
}

#[test]
fn a_container_that_is_gone_before_it_could_be_read_is_marked() {
    let container = Container::new("load ./one.so name gone one 100");
    let profile = container.profile("start; freeze; contain; umount root layers; thaw");
    let gone = profile.of("gone");
    assert!(gone.incomplete().milliseconds() >= 75.0, "{gone}");
    // Only an exiting task, which has no user frames, is complete.
    assert_eq!(gone.complete().filter(|stack| !stack.user.is_empty()).samples(), 0, "{gone}");
}

#[test]
fn the_file_system_of_a_container_is_let_go_within_seconds_of_its_exit() {
    let container = Container::new("load ./one.so one 300");
    let profile = container.profile("start; contain; ./unmount root 8; ./unmount layers 1");
    profile.of("puppet").assert_whole(&one(), 300);
}

#[test]
fn a_program_that_runs_again_and_again_in_a_root_is_whole_after_a_rest_and_is_let_go() {
    let profile = Host::with(&[fixture("host/unmount.c")]).profile(
        "mkdir jail; mount -t tmpfs none jail; furnish jail; start
        run() { chroot jail /app/puppet load /app/one.so name $1 one 100; }
        for _ in 1 2 3 4 5; do run often; done
        sleep 6; run rested
        ./unmount jail 10",
    );
    profile.of("often").assert_whole(&one(), 500);
    profile.of("rested").assert_whole(&one(), 100);
}

#[test]
fn a_chroot_is_whole_and_is_let_go() {
    let profile = Host::with(&[fixture("host/unmount.c")]).profile(
        "mkdir jail; mount -t tmpfs none jail; furnish jail
        chroot jail /app/puppet load /app/one.so pause /paused name before one 400 & old=$!
        await jail/paused; start; rm jail/paused; wait $old
        chroot jail /app/puppet load /app/one.so name after one 400
        ./unmount jail 8",
    );
    profile.of("before").assert_whole(&one(), 400);
    profile.of("after").assert_whole(&one(), 400);
}

#[test]
fn one_path_in_two_mount_namespaces_is_two_files() {
    let profile = profile(
        "start
        unshare --mount sh -c 'mount --bind two.so one.so; ./puppet load ./one.so name two two 400' &
        ./puppet load ./one.so name one one 400
        wait $!",
    );
    profile.of("one").assert_whole(&one(), 400);
    profile.of("two").assert_whole(&two(), 400);
}

#[test]
fn a_nested_cairn_sees_its_namespace_and_those_below_by_its_own_pids() {
    let host = Host::new();
    let nested = "start
        echo 6999 >/proc/sys/kernel/ns_last_pid
        ./puppet name beside spin 400
        unshare --pid --fork ./puppet name below spin 400
        finish";
    fs::write(host.path("nested"), [PRELUDE, nested].concat()).unwrap();
    let script = "./puppet name above spin 60000 & unshare --pid --fork --mount-proc bash nested";
    let profile = host.recorded(host.boot(script).wait()).with_none_lost();
    assert_eq!(profile.of("above").samples(), 0, "{}", profile.all());
    for comm in ["beside", "below"] {
        let part = profile.of(comm);
        part.assert_whole(&own(), 400);
        let is_ours = |pid: &&str| (7000..7100).contains(&pid.parse().unwrap());
        assert!(part.values("pid").iter().all(is_ours), "{:?}", part.values("pid"));
    }
}
