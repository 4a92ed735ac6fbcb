//! The gRPC API of the cairn profiler: all that a Rust client needs, beside a tokio runtime.
//!
//! ```no_run
//! use cairn_proto::{Address, v1::WatchRequest};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mut client = Address::default().connect().await?;
//! let request = WatchRequest { matchers: vec!["comm=nginx".into()], ..Default::default() };
//! let mut stream = client.watch(request).await?.into_inner();
//! while let Some(message) = stream.message().await? {
//!     println!("{} samples, {} missed", message.samples.len(), message.samples_missed);
//! }
//! # Ok(())
//! # }
//! ```

mod address;

pub use prost;
pub use prost_types;
pub use tonic;

pub use self::address::{Address, AddressError};

/// A connection to an agent, from [`Address::connect`].
pub type Client = v1::profiler_service_client::ProfilerServiceClient<tonic::transport::Channel>;

/// The package `cairn.v1`.
#[allow(missing_docs, reason = "the generator leaves its own modules and methods undocumented")]
pub mod v1 {
    tonic::include_proto!("cairn.v1");
}

/// The encoded `FileDescriptorSet` of the API and its imports, for server reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("descriptors");
