//! Each runtime on a kernel that boots in a guest.

use crate::{
    container::directory_of,
    dotnet::{self, Sdk},
    go,
    java::{self, Jdk},
    node, php, python,
    recording::{FIXTURES, Recording, tool},
    ruby,
    support::{Lab, fixture, from_main, guest},
};

pub fn check(version: &str) {
    let (program, extension) =
        (go::Build::stripped("conda").run(), python::extension(python::SYSTEM));
    let (library, path) =
        (python::ask(python::SYSTEM, "sysconfig.get_path('stdlib')"), directory_of(&extension));
    // An emulated daemon takes seconds over what takes a real one 100 ms, so a first mode goes unjudged.
    let script = format!(
        r#"
json() {{ name=$1; shift; cairn record -F 199 -o "$name.json" --stats "$name.stats" "$@"; }}
fixture systemstack 600000 &
sleep 1
json go -d 20 --pid $!
kill $!
json jit -- jit stream
PYTHONPATH={path} json python -- python3 -S {FIXTURES}/chain.py 3000 generator fork chain threads
"#
    );
    let jit = fixture("runtimes/jit.c");
    let lab = Lab::new();
    guest::run_with_files(
        &lab,
        version,
        &[&program, &jit, python::SYSTEM],
        &[&library, path, FIXTURES],
        &script,
    )
    .expect(0);

    // Deferred walks end at the switch.
    let in_go = Recording::read(&lab, "go").of("busy");
    let cut = in_go.filter(|it| it.incomplete.is_some()).samples();
    assert!(
        cut <= in_go.counter("walked_deferred")
            && in_go.share(|it| it.has("runtime.systemstack")) > 0.7,
        "{in_go}"
    );
    let switched = in_go.filter(|it| it.has("runtime.systemstack") && it.incomplete.is_none());
    switched.assert_chain(go::from_main(&["main.statistics"]).and_below());
    let through = |caller, name| from_main(&[caller, name, "leaf"]);
    let in_jit = Recording::read(&lab, "jit").of("busy").filter(|it| it.has("leaf"));
    in_jit.assert_chains(&[through("with_one", "one_[j]"), through("with_two", "two_[j]")]);
    let in_python = python::essence(&Recording::read(&lab, "python"));
    in_python.of("chain").assert_chain(python::through_c());
    assert!(in_python.of("threads").share(|it| it.has("in_c")) >= 0.99, "{in_python}");
}

pub fn check_engines(version: &str) {
    let (jdk, node) = (Jdk::of("java-21"), tool("node/bin/node"));
    let lab = Lab::new();
    let home = lab.path("jdk").display().to_string();
    let link =
        [&*format!("{}/bin/jlink", jdk.home), "--add-modules", "java.base", "--output", &home]
            .map(String::from);
    lab.run(&link.each_ref().map(String::as_str)).expect(0);
    let script = format!(
        r#"
in_chain() {{
    name=$1; shift; "$@" 600000 chain &
    until grep -sqx chain /proc/$!/task/*/comm; do sleep 1; done
    cairn record -F 199 -o $name.json --stats $name.stats -d 20 --pid $!
    kill $!
}}
in_chain java {home}/bin/java -XX:-UsePerfData -cp {} Engine
in_chain node node {FIXTURES}/engine.js
"#,
        jdk.classes
    );
    guest::run_with_files(&lab, version, &[&node], &[&home, &jdk.classes, FIXTURES], &script)
        .expect(0);
    for (name, chain) in
        [("java", java::from_run(java::CHAIN)), ("node", node::from_run(node::CHAIN))]
    {
        Recording::read(&lab, name).of("chain").assert_chain(chain.and_below());
    }
}

pub fn check_languages(version: &str) {
    let sdk = Sdk::of(10);
    let (home, built) = (&sdk.home, sdk.built.path().display().to_string());
    let dotnet = sdk.command(&["DOTNET_EnableWriteXorExecute=0"], &[])[1..].join(" ");
    let script = format!(
        r#"
in_chain() {{
    name=$1; shift; "$@" 600000 chain &
    until grep -sqx chain /proc/$!/comm; do sleep 1; done
    cairn record -F 199 -o $name.json --stats $name.stats -d 10 --pid $!
    kill $!
}}
in_chain ruby ruby --disable-gems {FIXTURES}/chain.rb
in_chain php php -n {FIXTURES}/chain.php
in_chain dotnet env {dotnet}
"#
    );
    let parts = ["dotnet", "host", "shared/Microsoft.NETCore.App"].map(|it| format!("{home}/{it}"));
    let files = Vec::from_iter(parts.iter().map(String::as_str).chain([&built, FIXTURES]));
    let lab = Lab::new();
    guest::run_with_files(&lab, version, &[ruby::SYSTEM, php::SYSTEM, &parts[0]], &files, &script)
        .expect(0);
    let read = |name| Recording::read(&lab, name).of("chain");
    read("ruby").only("ruby").assert_chain(ruby::through_c());
    read("php").only("php").assert_chain(php::through_c());
    dotnet::assert_chain(&read("dotnet"));
}
