//! The entry stub and the trampoline, for AAPCS64. `x9` to `x17` are free.

use super::dispatch::dispatch;

/// Loads the low half of the size in one of the argument words.
macro_rules! load {
    (Fortran, $register:literal, $word:literal) => {
        concat!("ldr ", $register, ", [x", $word, "]\n")
    };
    (Cblas, $register:literal, $word:literal) => {
        concat!("mov ", $register, ", w", $word, "\n")
    };
}
pub(super) use load;

/// Puts bounds on the output's rows and columns in `w10` and `w11`, and one on the inner dimension in `w12`.
macro_rules! sizes {
    ($convention:ident) => {
        concat!(
            $crate::abi::arch::load!($convention, "w10", "{rows}"),
            $crate::abi::arch::load!($convention, "w11", "{cols}"),
            ".if {inner} == {rows} && {inner_plus} == {cols}\n",
            "add w12, w10, w11\n",
            ".elseif {inner_plus} == {absent}\n",
            $crate::abi::arch::load!($convention, "w12", "{inner}"),
            ".else\n",
            $crate::abi::arch::load!($convention, "w12", "{inner}"),
            $crate::abi::arch::load!($convention, "w13", "{inner_plus}"),
            "add w12, w12, w13\n",
            ".endif\n",
            ".if {rows_plus} != {absent}\n",
            $crate::abi::arch::load!($convention, "w13", "{rows_plus}"),
            "add w10, w10, w13\n",
            ".endif\n",
        )
    };
}
pub(super) use sizes;

/// The whole path of a call that stays on the CPU: find the caller's binding, test the size, count,
/// and jump. No argument is touched and no frame is left, so the BLAS may throw or longjmp.
///
/// Each load of a binding's field depends on the load of its address, which orders the two.
macro_rules! stub {
    ($convention:ident) => {
        concat!(
            // The shortest path then lies in one cache line.
            ".p2align 6\n",
            ".cfi_startproc\n",
            "adrp x9, {bindings} + 8 * {symbol}\n",
            "ldr x9, [x9, :lo12:{bindings} + 8 * {symbol}]\n",
            "2: cbz x9, 5f\n",
            "ldr x10, [x9, {first_caller}]\n",
            "ldp x12, x11, [x9, {gated_bytes}]\n",
            ".if {ungated_bytes} != {gated_bytes} + 8\n .err\n .endif\n",
            "sub x10, x30, x10\n",
            "cmp x10, x11\n",
            "b.hs 7f\n",
            "mrs x10, tpidr_el0\n",
            "ldr x11, [x9, {first_thread}]\n",
            "cmp x10, x11\n",
            "b.ne 6f\n",
            "add x11, x9, {first_threads_calls} - 8\n",
            "b 8f\n",
            "7: cmp x10, x12\n",
            "b.hs 4f\n",
            $crate::abi::arch::sizes!($convention),
            "umull x10, w10, w11\n",
            "ldp x13, x14, [x9, {area_limit}]\n",
            ".if {work_limit} != {area_limit} + 8\n .err\n .endif\n",
            "cmp x10, x13\n",
            "b.hs 5f\n",
            "lsr x11, x10, 31\n",
            "cbnz x11, 5f\n",
            "mul x10, x10, x12\n",
            "cmp x10, x14\n",
            "b.hs 5f\n",
            "mrs x10, tpidr_el0\n",
            "6: movz w11, {multiplier} & 0xffff\n",
            "movk w11, {multiplier} >> 16, lsl 16\n",
            "mul w11, w11, w10\n",
            "lsr w11, w11, {shift}\n",
            "ldr x12, [x9, {cells}]\n",
            "add x11, x12, x11, lsl 6\n",
            "ldr x12, [x11]\n",
            "cmp x10, x12\n",
            "b.ne 5f\n",
            "8: ldr x12, [x11, 8]\n",
            "add x12, x12, 1\n",
            "str x12, [x11, 8]\n",
            "3: ldr x16, [x9, {target}]\n",
            "br x16\n",
            "4: ldr x11, [x9, {caller_bytes}]\n",
            "cmp x10, x11\n",
            "b.lo 3b\n",
            "ldr x9, [x9, {next}]\n",
            "b 2b\n",
            "5: mov x9, {symbol}\n",
            "b {trampoline}\n",
            ".cfi_endproc\n",
        )
    };
}
pub(super) use stub;

/// Saves the arguments as a `Frame` and calls `dispatch` with the symbol in `x9`. Then restores
/// them and jumps where that says, or returns its value.
#[unsafe(naked)]
pub extern "C" fn trampoline() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -224]!",
        ".cfi_def_cfa_offset 224",
        ".cfi_offset x29, -224",
        ".cfi_offset x30, -216",
        "mov x29, sp",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "str x\\n, [sp, 16 + 8 * \\n]",
        "str q\\n, [sp, 80 + 16 * \\n]",
        ".endr",
        "add x10, sp, 224",
        "stp x10, x30, [sp, 208]",
        "mov x0, x9",
        "add x1, sp, 16",
        "bl {dispatch}",
        "mov x16, x0",
        "mov x17, x1",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "ldr x\\n, [sp, 16 + 8 * \\n]",
        "ldr q\\n, [sp, 80 + 16 * \\n]",
        ".endr",
        "ldp x29, x30, [sp], 224",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "cbz x16, 2f",
        "br x16",
        "2: mov x0, x17",
        "ret",
        ".cfi_endproc",
        dispatch = sym dispatch,
    )
}
