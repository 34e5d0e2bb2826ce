//! Enforces a script's memory limit.
//!
//! The JavaScript engine's own limit is not used. Reaching it throws a catchable error or a bare
//! `null`, or silently drops a promise job, so it does not end the script and cannot be detected afterward.

use std::{cell::Cell, ptr, rc::Rc};

use rquickjs::allocator::{Allocator, RustAllocator};

use crate::limits::MIB;

/// Blocks up to this size may exceed the limit by `MAX_EXCESS_BYTES` in total, so that the engine keeps
/// working until it is interrupted and can then produce a stack trace.
const MAX_SMALL_BLOCK_BYTES: usize = 16 << 10;
const MAX_EXCESS_BYTES: usize = 2 * MIB;
/// The system allocator may never return the memory of a heap of this size to the OS.
const HIGH_USAGE_BYTES: usize = 16 * MIB;

#[derive(Default)]
pub struct HeapUsage {
    used: Cell<usize>,
    peak: Cell<usize>,
    limit: Cell<Option<usize>>,
    exceeded: Cell<bool>,
}

impl HeapUsage {
    pub fn set_limit(&self, bytes: usize) {
        self.limit.set(Some(bytes));
    }

    /// Returns `true` if any allocation has exceeded the limit.
    pub fn has_exceeded_limit(&self) -> bool {
        self.exceeded.get()
    }

    pub fn has_high_peak_usage(&self) -> bool {
        self.peak.get() >= HIGH_USAGE_BYTES
    }

    /// Returns `true` if `bytes` more may be allocated, and records whether that exceeds the limit.
    fn check_allocation(&self, bytes: usize) -> bool {
        let new_usage = self.used.get().saturating_add(bytes);
        let Some(excess @ 1..) = self.limit.get().and_then(|limit| new_usage.checked_sub(limit)) else {
            return true;
        };
        self.exceeded.set(true);
        bytes <= MAX_SMALL_BLOCK_BYTES && excess <= MAX_EXCESS_BYTES
    }
}

/// Wraps `RustAllocator` and tracks its allocations in a [`HeapUsage`].
pub struct MeteredAllocator(pub Rc<HeapUsage>);

impl MeteredAllocator {
    /// Calls `allocate` to replace a block of `old_size` bytes with one of `new_size` bytes. Returns null if
    /// the limit does not allow it.
    #[expect(unsafe_code, reason = "only the allocator knows a block's real size")]
    fn track_allocation(
        &self,
        old_size: usize,
        new_size: usize,
        allocate: impl FnOnce() -> *mut u8,
    ) -> *mut u8 {
        let block = if self.0.check_allocation(new_size.saturating_sub(old_size)) {
            allocate()
        } else {
            ptr::null_mut()
        };
        if !block.is_null() {
            // SAFETY: every caller's `allocate` returns a live block of `RustAllocator`.
            self.0.used.update(|used| used - old_size + unsafe { Self::usable_size(block) });
            self.0.peak.update(|peak| peak.max(self.0.used.get()));
        }
        block
    }
}

// SAFETY: all blocks come from `RustAllocator` and go back to it, under the same contract.
#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl Allocator for MeteredAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.track_allocation(0, size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.track_allocation(0, count.saturating_mul(size), || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        self.0.used.update(|used| used - unsafe { Self::usable_size(block) });
        unsafe { RustAllocator.dealloc(block) }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        self.track_allocation(unsafe { Self::usable_size(block) }, size, || unsafe {
            RustAllocator.realloc(block, size)
        })
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
