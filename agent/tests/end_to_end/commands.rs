//! A recorded command behaves as it would without cairn.

use crate::support::{CAIRN, Lab, RECORD, fixture};

#[test]
fn the_status_is_the_commands() {
    let lab = Lab::new();
    for (script, code) in [("exit 0", 0), ("exit 42", 42), ("kill -KILL $$", 128 + 9)] {
        lab.run(&[RECORD, &["--", "sh", "-c", script]].concat()).expect(code);
        lab.recorded();
    }
}

#[test]
fn the_streams_are_the_commands_and_cairn_adds_one_line() {
    let (chain, lab) = (fixture("chain.c"), Lab::new());
    let script = r#"read line; echo "out $line $1"; echo err >&2; "$0" shallow 100"#;
    let mut cairn = lab.start(&[RECORD, &["--", "sh", "-c", script, &chain, "--all"]].concat());
    cairn.send("in\n");
    let ended = cairn.wait().expect(0);
    assert_eq!(ended.stdout, "out in --all\n");
    let samples = lab.recorded().counter("samples_delivered");
    let line =
        format!(r"^err\ncairn: {samples} samples, [0-9.]+% complete, written to out.folded\n$");
    assert!(regex::Regex::new(&line).unwrap().is_match(&ended.stderr), "{ended}");
}

#[test]
fn signals_limits_and_descriptors_are_inherited_as_they_were() {
    // glibc keeps signals 32 and 33 to itself, so only the first 28 are compared.
    let high_signals = regex::Regex::new("SigIgn:\t[0-9a-f]{9}").unwrap();
    let lab = Lab::new();
    let signals = ["grep", "-E", "^(Sig(Blk|Ign)|Max (open|locked))", "-h"];
    let signals = [&signals[..], &["/proc/self/status", "/proc/self/limits"]].concat();
    let plain = ["env", "--default-signal"];
    let odd = ["env", "--ignore-signal=INT,HUP,PIPE,CHLD", "--block-signal=USR1,TERM"];
    for env in [&plain[..], &odd] {
        let start = [&["prlimit", "--nofile=200:", "--memlock=65536:"], env].concat();
        for probe in [&signals[..], &["ls", "/proc/self/fd"]] {
            let alone = lab.run(&[&start, probe].concat()).expect(0);
            let recorded = lab.run(&[&start, RECORD, &["--"], probe].concat()).expect(0);
            let [alone, recorded] =
                [&alone, &recorded].map(|it| high_signals.replace(&it.stdout, ""));
            assert_eq!(recorded, alone);
        }
    }
}

#[test]
fn a_command_that_outlives_the_duration_runs_on() {
    let lab = Lab::new();
    let mut cairn =
        lab.start(&[RECORD, &["-d", "0.2", "--", "sh", "-c", "read go; exit 3"]].concat());
    cairn.until("notice", |cairn| cairn.stderr().contains("waiting for sh"));
    lab.recorded();
    cairn.send("\n");
    cairn.wait().expect(3);
}

#[test]
fn without_an_output_the_hottest_functions_are_printed() {
    let (chain, lab) = (fixture("chain.c"), Lab::new());
    let ended = lab.run(&[CAIRN, "record", "--", &chain, "shallow", "300"]).expect(0);
    assert!(ended.stdout.lines().take(6).any(|line| line.contains("leaf")), "{ended}");
    assert!(lab.files().is_empty());
}
