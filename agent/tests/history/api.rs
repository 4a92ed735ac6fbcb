//! The calls, as a Rust client makes them with `cairn-proto` alone.

use std::time::Duration;

use cairn_proto::{
    Client,
    prost::Message,
    tonic::{Code, Request, Status},
    v1::{self, QueryFormat},
};
use cairn_serve::server::QueryLimits;

use crate::made::{Served, at, many_stacks, run, sample};

fn minute() -> v1::Selection {
    v1::Selection {
        start_time: Some(at(0).into()),
        end_time: Some(at(60).into()),
        ..Default::default()
    }
}

fn request(format: QueryFormat) -> v1::QueryRequest {
    v1::QueryRequest { selection: Some(minute()), format: format.into(), ..Default::default() }
}

async fn query(
    client: &mut Client,
    request: impl cairn_proto::tonic::IntoRequest<v1::QueryRequest>,
) -> Result<Vec<v1::QueryResponse>, Status> {
    let (mut stream, mut messages) = (client.query(request).await?.into_inner(), Vec::new());
    while let Some(message) = stream.message().await? {
        messages.push(message);
    }
    Ok(messages)
}

async fn until_idle(client: &mut Client) {
    for _ in 0..3000 {
        let status = client.status(v1::StatusRequest {}).await.unwrap().into_inner();
        if (status.queries, status.memory["queries"].used_bytes) == (0, 0) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("a query is still running");
}

#[tokio::test]
async fn the_top_functions_come_with_their_base_and_groups() {
    let served = Served::start(&[
        sample(1, "comm=a pod=x", "main;f"),
        sample(1, "comm=a pod=y", "main;g"),
        sample(2, "comm=a pod=y", "main;g"),
    ]);
    let with =
        |matcher: &str| v1::Selection { matchers: vec![matcher.into()], ..Default::default() };
    let request = v1::QueryRequest {
        selection: Some(v1::Selection { matchers: vec!["pod=x".into()], ..minute() }),
        base: Some(with("pod=y")),
        group_by: vec!["pod".into()],
        limit: 2,
        ..Default::default()
    };
    let messages = query(&mut served.address.connect().await.unwrap(), request).await.unwrap();
    let [head, rows, last] = &messages[..] else { panic!("{messages:?}") };
    assert_eq!((last.functions_omitted, last.groups_omitted), (1, 0));
    assert_eq!((head.base_scale, head.base_summary.as_ref().unwrap().samples), (0.5, 2));
    let samples = |weight: Option<v1::Weight>| weight.unwrap().samples;
    let functions = rows.functions.iter().map(|it| {
        (it.function.clone().unwrap().name, samples(it.self_weight), samples(it.base_self_weight))
    });
    assert_eq!(Vec::from_iter(functions), [("g".into(), 0, 2), ("f".into(), 1, 0)]);
    let groups = rows
        .groups
        .iter()
        .map(|it| (it.labels["pod"].as_str(), samples(it.weight), samples(it.base_weight)));
    assert_eq!(Vec::from_iter(groups), [("x", 1, 0), ("y", 0, 2)]);
}

#[tokio::test]
async fn a_bad_request_is_invalid_and_its_error_names_what_is_wrong() {
    let served = Served::start(&[sample(1, "comm=a pod=x", "f")]);
    let mut client = served.address.connect().await.unwrap();
    let selecting =
        |selection| v1::QueryRequest { selection: Some(selection), ..Default::default() };
    let matching = |text: &str| v1::Selection { matchers: vec![text.into()], ..minute() };
    let never = cairn_proto::prost_types::Timestamp { seconds: i64::MAX, nanos: -1 };
    for (request, part) in [
        (selecting(v1::Selection { start_time: Some(at(90).into()), ..minute() }), "00:01:30Z to"),
        (selecting(v1::Selection { end_time: Some(never), ..minute() }), "no time between"),
        (selecting(matching("pdo=x")), "no label \"pdo\". Is it pod?"),
        (selecting(matching("comm=~(")), "\"comm=~(\""),
        (selecting(v1::Selection { function: "f[".into(), ..minute() }), "\"f[\""),
        (v1::QueryRequest { base: Some(matching("\n=")), ..Default::default() }, "in the base"),
        (
            v1::QueryRequest { group_by: vec!["x".repeat(99_999)], ..Default::default() },
            "no label \"xxx",
        ),
        (v1::QueryRequest { format: 99, ..Default::default() }, "no format 99"),
        (v1::QueryRequest { profile_type: 7, ..Default::default() }, "no profile type 7"),
    ] {
        let error = query(&mut client, request).await.unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(part), "{error}");
    }
    let selection =
        Some(v1::Selection { start_time: Some(std::time::UNIX_EPOCH.into()), ..minute() });
    let step = Duration::from_secs(10).try_into().ok();
    let error = client
        .series(v1::SeriesRequest { selection, step, ..Default::default() })
        .await
        .unwrap_err();
    assert!(error.message().contains("more than 10000 such steps"), "{error}");
}

#[tokio::test]
async fn a_large_answer_comes_in_small_messages_and_a_client_that_leaves_frees_its_place() {
    let mut samples = many_stacks(1, 100_000);
    samples.push(sample(1, "comm=long", &"f".repeat(5 << 20)));
    let served = Served::start(&samples);
    let mut client = served.address.connect().await.unwrap();
    for format in [QueryFormat::Stacks, QueryFormat::Folded] {
        let messages = query(&mut client, request(format)).await.unwrap();
        let sizes = messages.iter().map(Message::encoded_len);
        assert!(sizes.clone().max() < Some(2 << 20) && sizes.sum::<usize>() > 3 << 20);
        let lines = messages.iter().flat_map(|it| &it.chunk).filter(|&&byte| byte == b'\n').count();
        assert_eq!(lines + messages.iter().map(|it| it.stacks.len()).sum::<usize>(), 100_001);
    }

    let mut hurried = Request::new(request(QueryFormat::Pprof));
    hurried.set_timeout(Duration::from_millis(1));
    let error = query(&mut client, hurried).await.unwrap_err();
    assert!([Code::DeadlineExceeded, Code::Cancelled].contains(&error.code()), "{error}");
    until_idle(&mut client).await;

    // None of these is read, so two hold the places and sixteen wait.
    let calls = (0..20).map(|_| {
        let address = served.address.clone();
        Box::pin(async move {
            let answer =
                address.connect().await.unwrap().query(request(QueryFormat::Folded)).await?;
            std::future::pending::<()>().await;
            Ok::<_, Status>(answer)
        })
    });
    let (first, _, others) = futures_util::future::select_all(calls).await;
    assert_eq!(first.unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!(client.status(v1::StatusRequest {}).await.unwrap().into_inner().queries, 18);
    drop(others);
    until_idle(&mut client).await;
}

#[tokio::test]
async fn a_query_past_the_memory_or_the_time_fails_and_a_smaller_one_works() {
    let samples = [many_stacks(1, 30_000), vec![sample(1, "comm=small", "f")]].concat();
    let fill = |directory: &std::path::Path| run(directory, 0..60, &samples);
    let tight = Served::with(QueryLimits { memory: 4 << 20, ..QueryLimits::default() }, fill);
    let mut client = tight.address.connect().await.unwrap();
    let error = query(&mut client, request(QueryFormat::Top)).await.unwrap_err();
    assert!(
        error.code() == Code::ResourceExhausted && error.message().contains("--query-memory"),
        "{error}"
    );
    assert_eq!(
        tight.cairn("query --format folded --where comm=small").expect(0).stdout,
        "small;f 1\n"
    );

    let hasty = Served::with(
        QueryLimits { time: Duration::from_micros(1), ..QueryLimits::default() },
        fill,
    );
    let error = query(&mut hasty.address.connect().await.unwrap(), request(QueryFormat::Top))
        .await
        .unwrap_err();
    assert_eq!(error.code(), Code::DeadlineExceeded, "{error}");
}
