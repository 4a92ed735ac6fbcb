//! The labels of a plain process. `kernel.rs` has those that come from cgroup paths.

use std::{fs, path::Path};

use object::Object;

use crate::{
    namespace::Host,
    programs::own,
    support::{Fixture, from_main},
};

pub fn build_id(path: &Path) -> String {
    let bytes = fs::read(path).unwrap();
    let id = object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap();
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_process_has_every_host_label_whether_it_is_old_new_or_gone() {
    let host = Host::new();
    let profile = host.profile(
        "chmod 777 .
        as='setpriv --reuid 65534 --regid 65534 --clear-groups'
        $as ./puppet pause paused name old spin 200 & echo $! >old
        await paused; start; rm paused; wait $(<old)
        $as ./puppet name new spin 200 & echo $! >new; wait $!
        freeze
        $as ./puppet name gone spin 60 & echo $! >gone; wait $!
        thaw",
    );
    let cgroups = procfs::process::Process::myself().unwrap().cgroups().unwrap().0;
    let exe = host.path("puppet").canonicalize().unwrap();
    for comm in ["old", "new", "gone"] {
        let part = profile.of(comm).with(&own());
        part.assert_label("thread", comm);
        part.assert_label("pid", host.read(comm).trim());
        part.assert_label("exe", exe.to_str().unwrap());
        part.assert_label("build_id", &build_id(&exe));
        part.assert_label("user", "nobody");
        part.assert_label("host", rustix::system::uname().nodename().to_str().unwrap());
        let is_ours = |path: &&str| cgroups.iter().any(|cgroup| cgroup.pathname == *path);
        assert!(part.values("cgroup").iter().all(is_ours), "{:?}", part.values("cgroup"));
    }
}

#[test]
fn the_labels_follow_an_exec_and_a_user_without_a_name_is_a_number() {
    let other = Fixture::new("host/puppet.c").flags(&["-Down=other"]).named("other").build();
    let host = Host::with(&[other]);
    let profile = host.profile(
        "chmod 755 .; start
        ./puppet spin 200 exec $(command -v setpriv) --reuid 54321 ./other spin 200",
    );
    for (comm, leaf, user) in [("puppet", "own", "root"), ("other", "other", "54321")] {
        let part = profile.of(comm).with(&from_main(&["act", leaf]));
        let exe = host.path(comm).canonicalize().unwrap();
        part.assert_label("exe", exe.to_str().unwrap());
        part.assert_label("build_id", &build_id(&exe));
        part.assert_label("user", user);
    }
}

#[test]
fn a_deleted_program_keeps_its_path() {
    let host = Host::new();
    let exe = host.path("puppet").canonicalize().unwrap();
    let id = build_id(&exe);
    let profile = host.profile(
        "./puppet pause paused spin 200 & old=$!
        await paused; rm puppet; start; rm paused; wait $old",
    );
    let part = profile.of("puppet").with(&own());
    part.assert_label("exe", exe.to_str().unwrap());
    part.assert_label("build_id", &id);
}
