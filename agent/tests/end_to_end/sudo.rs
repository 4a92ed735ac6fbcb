//! Under sudo, the command and the files are the invoking user's.

use std::{fs, os::unix::fs::MetadataExt};

use crate::support::{Lab, RECORD};

const WHO: &str = r#"echo $(id -ru) $(id -u) $(id -g) $(id -G) "$USER" "$HOME"
                     awk '/^CapPrm/ { print $2 }' /proc/self/status"#;

/// Records with the variables that sudo sets, and returns what the command says of itself.
#[track_caller]
fn who(lab: &Lab, uid: u32, options: &[&str]) -> String {
    let [uid, gid] = ["SUDO_UID", "SUDO_GID"].map(|name| format!("{name}={uid}"));
    let sudo = ["env", &uid, &gid, "SUDO_USER=someone", "USER=root", "HOME=/root"];
    lab.run(&[&sudo, RECORD, options, &["--", "sh", "-c", WHO]].concat()).expect(0).stdout
}

fn owners(lab: &Lab) -> [(u32, u32); 2] {
    let files = ["out.folded", "out.json"].map(|name| fs::metadata(lab.path(name)).unwrap());
    files.map(|file| (file.uid(), file.gid()))
}

#[test]
fn the_command_and_the_files_are_the_invokers() {
    let lab = Lab::new();
    // Debian and Ubuntu both give this ID to `nobody`.
    let expected = "65534 65534 65534 65534 nobody /nonexistent\n0000000000000000\n";
    assert_eq!(who(&lab, 65534, &[]), expected);
    assert_eq!(owners(&lab), [(65534, 65534); 2]);
}

#[test]
fn the_invoker_needs_no_account() {
    let lab = Lab::new();
    assert!(who(&lab, 54321, &[]).starts_with("54321 54321 54321 54321 someone /\n"));
    assert_eq!(owners(&lab), [(54321, 54321); 2]);
}

#[test]
fn the_command_has_all_the_invokers_groups() {
    let lab = Lab::new();
    fs::write(lab.path("group"), "builders:x:4242:nobody\n").unwrap();
    let script = r#"mount --bind group /etc/group && SUDO_UID=65534 SUDO_GID=65534 "$@""#;
    let private = ["unshare", "--mount", "sh", "-c", script, "sh"];
    let ended = lab.run(&[&private, RECORD, &["--", "id", "-G"]].concat()).expect(0);
    assert_eq!(ended.stdout, "65534 4242\n");
}

#[test]
fn as_root_leaves_everything_to_root() {
    let lab = Lab::new();
    let said = who(&lab, 65534, &["--as-root"]);
    assert!(said.starts_with("0 0 0 ") && said.contains(" root /root\n"), "{said}");
    assert_eq!(owners(&lab), [(0, 0); 2]);
}

#[test]
fn an_unreadable_invoker_does_not_mean_root() {
    let lab = Lab::new();
    let ended = lab.run(&[&["env", "SUDO_UID=me"], RECORD, &["--", "touch", "ran"]].concat());
    ended.expect_error(125, &["SUDO_UID", "--as-root"]);
    assert!(lab.files().is_empty());
}
