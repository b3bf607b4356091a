//! The entry stub and the trampoline, for AAPCS64. `x9` to `x17` are free.

/// How many integer arguments are passed in registers.
pub const WORD_REGISTERS: usize = 8;

/// Puts the output's rows and columns in `w10` and `w11`, and a bound on the inner dimension in
/// `w12`, from the low halves of the sizes.
#[rustfmt::skip]
macro_rules! sizes {
    (Fortran general)    => { "ldr w10, [x2]\n ldr w11, [x3]\n ldr w12, [x4]" };
    (Cblas general)      => { "mov w10, w3\n mov w11, w4\n mov w12, w5" };
    (Fortran symmetric)  => { "ldr w10, [x2]\n ldr w11, [x3]\n add w12, w10, w11" };
    (Cblas symmetric)    => { "mov w10, w3\n mov w11, w4\n add w12, w10, w11" };
    (Fortran rank_k)     => { "ldr w10, [x2]\n mov w11, w10\n ldr w12, [x3]" };
    (Cblas rank_k)       => { "mov w10, w3\n mov w11, w3\n mov w12, w4" };
    (Fortran triangular) => { "ldr w10, [x4]\n ldr w11, [x5]\n add w12, w10, w11" };
    (Cblas triangular)   => { "mov w10, w5\n mov w11, w6\n add w12, w10, w11" };
    (Fortran getrf)      => { "ldr w10, [x0]\n ldr w11, [x1]\n mov w12, w11" };
    (Fortran potrf)      => { "ldr w10, [x1]\n mov w11, w10\n mov w12, w10" };
    (Fortran solve)      => { "ldr w10, [x1]\n ldr w11, [x2]\n mov w12, w10" };
    (Fortran gesv)       => { "ldr w10, [x0]\n ldr w11, [x1]\n add w11, w11, w10\n mov w12, w10" };
    (Fortran posv)       => { "ldr w10, [x1]\n ldr w11, [x2]\n add w11, w11, w10\n mov w12, w10" };
}
pub(super) use sizes;

/// The whole path of a call that stays on the CPU: find the caller's binding, test the size, count,
/// and jump. No argument is touched and no frame is left, so the BLAS may throw or longjmp.
///
/// Each load of a binding's field depends on the load of its address, which orders the two.
macro_rules! stub {
    ($symbol:expr, $convention:ident $gate:ident) => {{
        use $crate::abi::arch::sizes;
        $crate::abi::binding::assemble!(
            $symbol;
            ".cfi_startproc",
            "adrp x9, {bindings} + 8 * {symbol}",
            "ldr x9, [x9, :lo12:{bindings} + 8 * {symbol}]",
            "2: cbz x9, 5f",
            "ldr x10, [x9, {first_caller}]",
            "ldr x11, [x9, {caller_bytes}]",
            "sub x10, x30, x10",
            "cmp x10, x11",
            "b.hs 4f",
            "ldrb w10, [x9, {passage}]",
            "cmp w10, {counted}",
            "b.eq 6f",
            "b.hi 3f",
            sizes!($convention $gate),
            "umull x10, w10, w11",
            "ldp x13, x14, [x9, {gate}]",
            "cmp x10, x13",
            "b.hs 5f",
            "lsr x11, x10, 31",
            "cbnz x11, 5f",
            "mul x10, x10, x12",
            "cmp x10, x14",
            "b.hs 5f",
            "6: mrs x10, tpidr_el0",
            "movz w11, {multiplier} & 0xffff",
            "movk w11, {multiplier} >> 16, lsl 16",
            "mul w11, w11, w10",
            "lsr w11, w11, {shift}",
            "ldr x12, [x9, {cells}]",
            "add x11, x12, x11, lsl 6",
            "ldr x12, [x11]",
            "cmp x10, x12",
            "b.ne 5f",
            "ldr x12, [x11, 8]",
            "add x12, x12, 1",
            "str x12, [x11, 8]",
            "3: ldr x16, [x9, {target}]",
            "br x16",
            "4: ldr x9, [x9, {next}]",
            "b 2b",
            "5: mov x9, {symbol}",
            "b {trampoline}",
            ".cfi_endproc",
        )
    }};
}
pub(super) use stub;

/// Saves the arguments as a `Frame` and calls `dispatch` with the symbol in `x9`. Then restores
/// them and jumps where that says, or returns.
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
        "2: mov x0, 0",
        "ret",
        ".cfi_endproc",
        dispatch = sym super::dispatch::dispatch,
    )
}

/// What tells this thread from all others that are alive.
#[inline]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads a register.
    unsafe { std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem)) };
    pointer
}
