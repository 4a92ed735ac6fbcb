//! Where a static binary looks up users, groups and hosts.
//!
//! Linked statically, glibc would still load the modules that the host's `nsswitch.conf` names. They
//! are built for the host's own glibc, and can crash this one.
#![allow(unsafe_code)]

/// Keeps to nscd, and to what is built into glibc since 2.34. Call it before any thread starts.
pub fn load_no_modules() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
            /// Which databases that has been called for. nscd is not asked about those.
            static mut __nss_database_custom: [bool; 17];
        }
        let files = [c"passwd", c"group", c"initgroups"].map(|database| (database, c"files"));
        // SAFETY: the strings are static, and no other thread looks anything up yet.
        unsafe {
            for (database, services) in files.into_iter().chain([(c"hosts", c"files dns")]) {
                __nss_configure_lookup(database.as_ptr(), services.as_ptr());
            }
            __nss_database_custom = [false; 17];
        }
    }
}
