//! Tables, against readelf and against a linear search.

mod crafted;
mod hostile;
mod inference;
mod lookup;
mod readelf;

#[test]
fn every_row_of_the_system_libraries_agrees_with_readelf() {
    for library in ["libc.so.6", "libstdc++.so.6", "libcrypto.so.3", "ld-linux-x86-64.so.2"] {
        let path = std::path::Path::new("/usr/lib/x86_64-linux-gnu").join(library);
        let rows = readelf::compare(&path).unwrap_or_else(|error| panic!("{library}: {error}"));
        assert!(rows > 1000, "{library} has only {rows} rows");
    }
}
