//! `cairn query`, `series` and `labels`, on samples whose sums are known.

use std::{fs, process::Command};

use cairn_profile::{Frame, Labels, Module, Sample};
use cairn_serve::server::QueryLimits;
use serde_json::json;

use crate::{
    made::{Served, cairn, frame_at, json, rows, run, sample, samples_of},
    support::Running,
};

/// Twenty seconds at 100 Hz, twenty with no agent, and twenty at 20 Hz. Each side has 1 s of CPU.
fn served() -> Served {
    Served::with(QueryLimits::default(), |directory| {
        let early =
            |count, pod: &str, stack| vec![sample(5, &format!("comm=app pod={pod}"), stack); count];
        run(
            directory,
            0..20,
            &[early(75, "old", "main;parse"), early(25, "old", "main;send")].concat(),
        );
        let late = |count, stack| {
            vec![Sample { value: 50_000_000, ..sample(55, "comm=app pod=new", stack) }; count]
        };
        run(directory, 40..60, &[late(5, "main;parse"), late(15, "main;send")].concat());
    })
}

#[test]
fn the_table_has_the_range_its_gaps_the_groups_and_time_across_rates() {
    let expected = [
        "120 samples, 2.00 s of CPU in 40.00 s, 0 incomplete, 0 lost",
        "from 2026-01-01 00:00:00+00:00 to 2026-01-01 00:01:00+00:00",
        "no data from 2026-01-01 00:00:20+00:00 to 2026-01-01 00:00:40+00:00",
        "",
        "CPU% CORES SAMPLES pod",
        "50.00% 0.025 20 new",
        "50.00% 0.025 100 old",
        "",
        "SELF% TOTAL% SELF TOTAL FILE FUNCTION",
        "50.00% 50.00% 80 80 - parse",
        "50.00% 50.00% 40 40 - send",
        "0.00% 100.00% 0 120 - main",
    ];
    assert_eq!(rows(&served().cairn("query --by pod").expect(0).stdout), expected);
}

#[test]
fn the_table_that_the_agent_ranks_is_the_one_made_from_its_stacks() {
    let samples = (1..=8).map(|count| {
        let (name, file) = (["run", "init"][count % 2], format!("/src/{}/a.c", count % 6));
        let module = Some(Module::new(["app", "libx.so"][count / 5], "").into());
        let frames = [frame_at("main", "main.c", 1), Frame { module, ..frame_at(name, &file, 2) }];
        let labels = Labels::from_iter([("comm", "app"), ("pod", &count.to_string())]).into();
        Sample { labels, ..samples_of(count as u64, &frames) }
    });
    let (served, nothing) = (Served::start(&Vec::from_iter(samples)), tempfile::tempdir().unwrap());
    for (flags, has_more) in [("", false), ("--limit 3", true), ("--by pod --limit 2", true)] {
        let [ranked, from_stacks] =
            [String::new(), format!("--debug-dir {}", nothing.path().display())]
                .map(|namer| served.cairn(&format!("query {flags} {namer}")).expect(0).stdout);
        assert_eq!(ranked, from_stacks);
        assert!(ranked.contains("2/a.c") && ranked.contains(" more") == has_more, "{ranked}");
    }
}

#[test]
fn folded_counts_are_scaled_and_can_be_filtered_and_grouped() {
    let served = served();
    let folded = |flags: &str| served.cairn(&format!("query --format folded {flags}")).expect(0);
    assert_eq!(folded("").stdout, "app;main;parse 100\napp;main;send 100\n");
    assert!(folded("").stderr.contains("no data from"));
    assert_eq!(
        folded("--function ars --by pod,comm").stdout,
        "pod=new;app;main;parse 25\npod=old;app;main;parse 75\n"
    );
    assert_eq!(folded("--where pod=~n.* comm!=x").stdout, "app;main;parse 5\napp;main;send 15\n");
}

#[test]
fn a_difference_is_the_selection_minus_the_scaled_base() {
    let served = served();
    let table = served.cairn("query --where pod=new --base-where pod=old").expect(0).stdout;
    let expected = [
        "0.750 s 0.250 s -66.7% 0.750 s 0.250 s -66.7% 75.00% 25.00% - parse",
        "0.250 s 0.750 s +200.0% 0.250 s 0.750 s +200.0% 25.00% 75.00% - send",
        "0.000 s 0.000 s - 1.000 s 1.000 s +0.0% 0.00% 0.00% - main",
    ];
    assert!(table.starts_with("CPU time: 1.000 s before, 1.000 s after: +0.0%\n"), "{table}");
    assert!(rows(&table).ends_with(&expected.map(String::from)), "{table}");

    let shorter =
        served.cairn("query --base-since 2026-01-01T00:00:00Z --base-until 2026-01-01T00:00:10Z");
    assert!(
        shorter.stdout.contains("+100.0%, but in 10.0 s and 40.0 s: -50.0% per second\n"),
        "{shorter}"
    );

    // The base has half of the CPU time, in a quarter of the covered time.
    let base = "--base-since 2026-01-01T00:00:00Z --base-until 2026-01-01T00:00:10Z";
    for (normalize, parse, send) in [("share", 150, 50), ("TIME", 300, 100), ("none", 75, 25)] {
        let folded = served
            .cairn(&format!("query --format folded {base} --normalize {normalize}"))
            .expect(0);
        assert_eq!(
            folded.stdout,
            format!("app;main;parse {parse} 100\napp;main;send {send} 100\n")
        );
    }
}

#[test]
fn every_file_format_holds_a_difference() {
    let (served, directory) = (served(), tempfile::tempdir().unwrap());
    let write = |name: &str| {
        let path = directory.path().join(name);
        served
            .cairn(&format!("query --where pod=new --base-where pod=old -o {}", path.display()))
            .expect(0);
        path
    };
    let pprof =
        Running::start(Command::new("go").args(["tool", "pprof", "-top"]).arg(write("d.pb.gz")));
    let top = rows(&pprof.wait_within(std::time::Duration::from_secs(600)).expect(0).stdout);
    for (start, name) in [("-500ms 50.00%", "parse"), ("500ms 50.00%", "send")] {
        assert!(top.iter().any(|row| row.starts_with(start) && row.ends_with(name)), "{top:?}");
    }
    let read = |name| fs::read_to_string(write(name)).unwrap();
    assert!(read("d.svg").contains("send (75 samples, 75.00%; +50.00%)"));
    assert!(read("d.html").contains(r#""base_cpu_nanoseconds":["#));
    let document: serde_json::Value = serde_json::from_str(&read("d.json")).unwrap();
    assert_eq!((&document["base"]["samples"], &document["base_scale"]), (&json!(100), &json!(1.0)));
}

#[test]
fn a_series_tells_a_gap_from_an_idle_cpu() {
    let served = served();
    let series = json(served.cairn("series --by pod --format json --limit 1"));
    let expected = json!([
        {"labels": {"pod": "new"}, "other": false, "samples": 20, "cpu_nanoseconds": 1_000_000_000, "cores": [0.0, 0.0, null, null, 0.0, 0.1]},
        {"labels": {}, "other": true, "samples": 100, "cpu_nanoseconds": 1_000_000_000, "cores": [0.1, 0.0, null, null, 0.0, 0.0]},
    ]);
    assert_eq!((&series["series"], &series["step_seconds"]), (&expected, &json!(10)));
    let chart = served.cairn("series --by pod --step 20s").expect(0).stdout;
    assert!(chart.contains("0.050 ┤██████░░░░░░██████\n"), "{chart}");
    assert!(chart.contains("0.025   0.050       ░░░░░░██████  new\n"), "{chart}");
}

#[test]
fn labels_lists_names_or_the_values_of_one() {
    let served = served();
    assert_eq!(served.cairn("labels").expect(0).stdout, "comm\npod\n");
    let values = served.cairn("labels --where pod!=old pod").expect(0).stdout;
    assert_eq!(rows(&values), ["CPU% CORES SAMPLES pod", "100.00% 0.025 20 new"]);
    let list = json(served.cairn("labels pod --limit 1 --format json"));
    assert_eq!((&list["values"][0]["value"], &list["values_omitted"]), (&json!("new"), &json!(1)));
}

#[test]
fn an_empty_result_says_what_there_is() {
    let served = served();
    let stored = "The store reaches from 2026-01-01T00:00:00Z to 2026-01-01T00:01:00Z. Its labels are comm, pod.";
    for command in ["query", "series", "labels"] {
        served
            .cairn(&format!("{command} --where pod=nwe"))
            .expect_error(0, &["pod is \"new\", \"old\"", stored]);
        cairn(&format!("{command} --server {}", served.address))
            .expect_error(0, &["Nothing was stored", stored]);
    }
    let blamed = served.cairn("query --where comm=app pod=nwe").expect(0).stderr;
    assert!(blamed.contains("pod is") && !blamed.contains("comm is"), "{blamed}");
    served
        .cairn("query --where pod=new pod=old")
        .expect_error(0, &["all of the matchers together"]);
    served
        .cairn("query --function nothing")
        .expect_error(0, &["None of 120 samples", "\"nothing\""]);
}

#[test]
fn a_wrong_call_is_named_and_leaves_no_file() {
    let (served, directory) = (served(), tempfile::tempdir().unwrap());
    for (flags, part) in [
        ("--since 1m --until 2m", "is reversed"),
        ("--base-since 1m --base-until 2m", "the base from"),
        ("--since soon", "soon"),
        ("--by pdo", "no label \"pdo\""),
        ("--where pod=~(", "pod=~("),
        ("--function (", "unclosed group"),
        ("--normalize time", "no base"),
    ] {
        let output = directory.path().join("x.svg");
        cairn(&format!("query --server {} -o {} {flags}", served.address, output.display()))
            .expect_error(2, &[part]);
        assert!(!output.exists());
    }
}
