//! Linker options that reduce how much of the release binary is read at startup.

use std::{env, process::Command};

/// The first glibc whose loader reads packed relative relocations.
const MIN_GLIBC_FOR_PACKED_RELOCATIONS: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-env-changed=TENON_PORTABLE");
    let read_variable = |name| env::var(name).unwrap_or_default();
    let target = read_variable("TARGET");
    let is_native_release = read_variable("PROFILE") == "release" && target == read_variable("HOST");
    // A portable binary must also run on an older glibc than that of the machine that builds it.
    if is_native_release
        && target.ends_with("-linux-gnu")
        && env::var_os("TENON_PORTABLE").is_none()
        && get_glibc_version() >= Some(MIN_GLIBC_FOR_PACKED_RELOCATIONS)
    {
        // Shrinks the relocation table, which the loader reads in full, from over 2 MB to under 50 KB.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn get_glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut numbers = str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
