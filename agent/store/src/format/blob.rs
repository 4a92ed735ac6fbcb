//! A row's bytes, compressed and checked. SQLite has no checksums, and a flipped bit would
//! otherwise move samples to another function.
//!
//! A blob is its length when inflated, or 0 if it is not compressed; then raw deflate, or the bytes
//! themselves; then the [`checksum`] of the row's keys and of the blob so far. A dictionary's keys are
//! its kind and the row's place in it. A bucket's are its time, type and period.

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::{
    Damage,
    bytes::{ByteReader, put},
};

/// Deflate cannot shrink anything by more than this.
const MAX_RATIO: usize = 1032;
/// Fewer bytes than this gain nothing by compression.
const MIN_COMPRESSED: usize = 96;

/// Packs rows, with one compressor for all.
pub struct Packer(Compress);

impl Default for Packer {
    fn default() -> Self {
        Self(Compress::new(Compression::new(4), false))
    }
}

impl Packer {
    /// `keys` are the row's other columns, which the checksum covers too.
    pub fn pack(&mut self, keys: &[i64], bytes: &[u8]) -> Vec<u8> {
        let mut blob = Vec::with_capacity(bytes.len() + 8);
        put(&mut blob, bytes.len() as u64);
        self.0.reset();
        let is_smaller = bytes.len() >= MIN_COMPRESSED
            && matches!(
                self.0.compress_vec(bytes, &mut blob, FlushCompress::Finish),
                Ok(Status::StreamEnd)
            )
            && blob.len() < bytes.len();
        if !is_smaller {
            return plain(keys, bytes);
        }
        blob.extend(checksum(keys, &blob).to_le_bytes());
        blob
    }
}

/// A blob that is not compressed.
pub fn plain(keys: &[i64], bytes: &[u8]) -> Vec<u8> {
    let mut blob = [&[0], bytes].concat();
    blob.extend(checksum(keys, &blob).to_le_bytes());
    blob
}

/// Unpacks rows, with one decompressor and one buffer for all.
pub struct Unpacker {
    inflate: Decompress,
    buffer: Vec<u8>,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self { inflate: Decompress::new(false), buffer: Vec::new() }
    }
}

impl Unpacker {
    pub fn unpack<'a>(&'a mut self, keys: &[i64], blob: &'a [u8]) -> Result<&'a [u8], Damage> {
        let mut cursor = ByteReader(body(keys, blob)?);
        let length = cursor.small()? as usize;
        if length == 0 {
            return Ok(cursor.0);
        }
        self.buffer.clear();
        self.buffer.reserve(length.min(blob.len() * MAX_RATIO) + 1);
        self.inflate.reset(false);
        match self.inflate.decompress_vec(cursor.0, &mut self.buffer, FlushDecompress::Finish) {
            Ok(Status::StreamEnd) if self.buffer.len() == length => Ok(&self.buffer),
            _ => Err(Damage("a row does not decompress")),
        }
    }
}

/// `blob` without its checksum, if that is right.
pub fn body<'a>(keys: &[i64], blob: &'a [u8]) -> Result<&'a [u8], Damage> {
    let parts =
        blob.split_last_chunk().filter(|(body, sum)| checksum(keys, body).to_le_bytes() == **sum);
    Ok(parts.ok_or(Damage("a checksum is wrong"))?.0)
}

/// The CRC-32 of `keys`, each as 8 bytes with the lowest first, and then of `bytes`.
pub fn checksum(keys: &[i64], bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    keys.iter().for_each(|key| hasher.update(&key.to_le_bytes()));
    hasher.update(bytes);
    hasher.finalize()
}
