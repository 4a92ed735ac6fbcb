//! Functions of one name in several files.

use cairn_formats::ProfileFormat;
use cairn_profile::{Base, Frame, FrameKind, LabelSet, Module, Profile, Ranking, Weight, Weights};

use crate::{
    fed::{frame, profile_of, sample_of, text},
    pprof::pprof,
};

fn python(file: &str) -> Frame {
    Frame { file: Some(file.into()), line: 3, ..Frame::new("run", FrameKind::Python) }
}

fn native(binary: &str, file: &str) -> Frame {
    let module = Some(Module::new(binary, "").into());
    Frame { module, file: (!file.is_empty()).then(|| file.into()), ..frame("run") }
}

/// Under `main`, the first leaf has one sample, the second two, and so on.
fn profile(leaves: &[Frame]) -> Profile {
    let samples = leaves.iter().zip(1..).flat_map(|(leaf, count)| {
        vec![sample_of("app", vec![frame("main"), leaf.clone()], None); count]
    });
    profile_of(&Vec::from_iter(samples))
}

/// The place of each `run`, with its samples in the base and in the selection.
fn rows(profile: &Profile) -> Vec<String> {
    let costs = Ranking::of(profile, usize::MAX)
        .functions
        .into_iter()
        .filter(|cost| &*cost.function.name == "run");
    let rows = costs
        .map(|it| format!("{} {} {}", it.place(), it.own.base.samples, it.own.selected.samples));
    Vec::from_iter(std::collections::BTreeSet::from_iter(rows))
}

/// On each side, the first frame has one sample, the second two, and so on.
fn difference(base: &[Frame], selected: &[Frame]) -> Vec<String> {
    let mut profile = Profile::default();
    profile.base = Some(Base::default());
    let label_set = profile.label_set(LabelSet::default());
    for (frames, is_base) in [(base, true), (selected, false)] {
        for (frame, samples) in frames.iter().zip(1..) {
            let frame = profile.frame(frame.clone().into());
            let (stack, mut weights) = (profile.stack(&[frame]), Weights::default());
            *if is_base { &mut weights.base } else { &mut weights.selected } =
                Weight::of(samples, 10);
            profile.weigh(label_set, stack, weights);
        }
    }
    rows(&profile)
}

#[test]
fn each_output_keeps_them_apart() {
    let profile =
        profile(&[python("/srv/shop/jobs.py"), python("/srv/mail/jobs.py"), python("/srv/tax.py")]);
    for (format, parts) in [
        (
            ProfileFormat::Top,
            ["1  shop/jobs.py  run_[j]", "2  mail/jobs.py  run_[j]", "3  tax.py        run_[j]"],
        ),
        (ProfileFormat::Svg, [">run (shop/jobs.py) (1 ", ">run (mail/jobs.py) (2 ", ">main (6 "]),
        (
            ProfileFormat::Html,
            [r#""file":"/srv/shop/jobs.py""#, r#""place":"mail/jobs.py""#, r#""place":"tax.py""#],
        ),
        (ProfileFormat::Json, ["/srv/shop/jobs.py", "/srv/mail/jobs.py", "/srv/tax.py"]),
    ] {
        let text = text(format, &profile);
        parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {format:?}"));
    }
    let top = pprof(&profile, &["-top", "-filefunctions"]);
    assert!(top.contains("10ms 16.67% run /srv/shop/jobs.py"), "{top}");
}

#[test]
fn native_functions_go_by_their_source_file_or_else_by_their_binary() {
    let profile =
        profile(&[native("app", "/src/a.c"), native("app", "/src/b.c"), native("libz.so", "")]);
    assert_eq!(rows(&profile), ["app:a.c 0 1", "app:b.c 0 2", "libz.so 0 3"]);
    assert!(text(ProfileFormat::Svg, &profile).contains(">run (libz.so) (3 "));
}

#[test]
fn one_function_stays_one_whatever_its_lines_and_its_debug_data() {
    let included =
        Frame { function_file: Some("/src/a.h".into()), ..native("app", "/src/steps.inc") };
    let leaves =
        [native("app", "/src/a.h"), included, native("app", "/src/io/../a.h"), native("app", "")];
    assert_eq!(rows(&profile(&leaves)), ["app 0 10"]);
    assert!(text(ProfileFormat::Svg, &profile(&leaves)).contains(">run (10 "));
    let go = |file| Frame { kind: FrameKind::Go, ..native("app", file) };
    assert_eq!(rows(&profile(&[go("/src/a.go"), go("/src/b.go")])), ["app 0 3"]);
}

#[test]
fn a_difference_matches_by_name_and_tells_namesakes_by_their_files() {
    assert_eq!(difference(&[native("v1", "/old.c")], &[native("v2", "/new.c")]), ["v2 1 1"]);
    assert_eq!(
        difference(
            &[python("/1/shop/jobs.py"), python("/1/mail/jobs.py"), python("/1/gone.py")],
            &[python("/2/mail/jobs.py"), python("/2/shop/jobs.py"), python("/2/new.py")]
        ),
        ["gone.py 3 0", "mail/jobs.py 2 1", "new.py 0 3", "shop/jobs.py 1 2"]
    );
    assert_eq!(
        difference(
            &[native("libz.so.1.2", ""), native("libpng.so.16.1", "")],
            &[native("libpng.so.16.2", ""), native("libz.so.1.3", "")]
        ),
        ["libpng.so.16.2 2 1", "libz.so.1.3 1 2"]
    );
    assert_eq!(
        difference(
            &[native("app", "/a.c"), native("app", "/gone.c")],
            &[native("app", "/new.c"), native("app", "/a.c")]
        ),
        ["app:a.c 1 2", "app:gone.c 2 0", "app:new.c 0 1"]
    );
}
