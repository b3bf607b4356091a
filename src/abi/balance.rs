//! geevx's balancing, by the caller's own gebal and gebak. It works on a copy, since the CPU may yet need A as it came.

use crate::engine::signs;
use crate::host::{Arguments, at};
use crate::op::{Balance, Task};
use crate::pack::{self, CopyPool, Merge, Stores};
use crate::routine::{Encoded, Intent, Operand, Role, Scalar};
use crate::sys::deferral;
use crate::sys::dl::Address;

/// One call of geevx, with room for its balanced matrix.
pub struct Balancing<'a> {
    given: &'a Task<'a>,
    /// The same, but that its A is in `_room`.
    balanced: Task<'a>,
    _room: Vec<Encoded>,
    gebal: Address,
    gebak: Address,
}

impl<'a> Balancing<'a> {
    /// `None` if there is no memory for the copy.
    ///
    /// # Safety
    /// The two functions are those routines in the task's type and width.
    pub unsafe fn new(given: &'a Task<'a>, gebal: Address, gebak: Address) -> Option<Self> {
        deferral::hold();
        let (a, mut room) = (given.matrix(Operand::A), Vec::<Encoded>::new());
        room.try_reserve_exact(a.packed_bytes().div_ceil(size_of::<Encoded>())).ok()?;
        // SAFETY: the room is that of a packed A, and lasts as long as the task, which is only lent out.
        let balanced = unsafe { given.with_a_at(a.packed_with(0, room.as_mut_ptr().cast())) };
        Some(Self { given, balanced, _room: room, gebal, gebak })
    }

    /// The task of the balanced matrix.
    pub fn balanced(&self) -> &Task<'_> {
        &self.balanced
    }

    /// The scalars of both routines: `job`, `n`, and then the leading dimension of one matrix.
    fn scalars(&self, operand: Operand) -> [Encoded; 3] {
        let layout = self.given.problem.layout;
        let job = Balance::LETTERS[layout.jobs.balance as usize].0;
        [job.into(), layout.n, self.balanced.matrix(operand).place.ld].map(Encoded::integer)
    }

    /// The addresses of `ilo`, `ihi` and `scale`.
    fn record(&self) -> [Address; 3] {
        [Role::Low, Role::High, Role::Scales].map(|role| self.given.list(role).address_of(0..1, Intent::Out))
    }

    /// Copies A, balances the copy, and gives the outputs that describe that.
    pub fn balance(&self) {
        let (a, copy) = (self.given.matrix(Operand::A), self.balanced.matrix(Operand::A));
        // SAFETY: A is valid, and the room is for a matrix of its size.
        unsafe { pack::pack_columns(&a, 0..a.cols, copy.place, Stores::Cached) };
        // gebal calls NaN an error. No device takes such a matrix, so the caller's geevx will have it.
        if (0..a.cols).any(|col| pack::has_special(&copy, col)) {
            return;
        }
        let ([job, n, lda], [ilo, ihi, scale]) = (&self.scalars(Operand::A), self.record());
        let mut info = Encoded::default();
        let words = [at(job), at(n), copy.place.ptr as Address, at(lda), ilo, ihi, scale, &raw mut info as Address];
        // SAFETY: these are gebal's arguments, which are valid since the call's were.
        unsafe { Arguments::of(words).call(self.gebal) };
        let is_double = self.given.problem.elem.is_double();
        let rounded = |value: f64| if is_double { value } else { f64::from(value as f32) };
        // Each step is rounded as in lange, so that the norm is the same on either route.
        let add = |sum: f64, element: &Scalar| rounded(sum + rounded(element.re.hypot(element.im)));
        let norm = (0..a.cols).map(|col| pack::column(&copy, col).iter().fold(0.0, add)).fold(0.0, f64::max);
        self.given.list(Role::Norm).set(0, norm.into());
    }

    /// Turns the balanced matrix's results into the caller's.
    pub fn restore(&self) {
        if !self.given.problem.has_vectors() {
            return;
        }
        let (a, schur_form) = (self.given.matrix(Operand::A), self.balanced.matrix(Operand::A));
        // SAFETY: A is an output, and the room holds a matrix of its size.
        unsafe { pack::commit_columns(&a, 0..a.cols, schur_form.place, Merge::replacing(&a)) };
        let [low, high] = [Role::Low, Role::High].map(|role| self.given.list(role).row(0));
        if (low, high) == (0, a.cols - 1) && self.given.list(Role::Scales).to_vec().iter().all(|&it| it == Scalar::ONE)
        {
            return;
        }
        let ([job, n, ldv], [ilo, ihi, scale]) = (&self.scalars(Operand::C), self.record());
        let (right, vectors) = (Encoded::integer(b'R'.into()), self.given.matrix(Operand::C).place.ptr as Address);
        let mut info = Encoded::default();
        let words = [at(job), at(&right), at(n), ilo, ihi, scale, at(n), vectors, at(ldv), &raw mut info as Address];
        // SAFETY: these are gebak's arguments, as gebal has left them.
        unsafe { Arguments::of(words).call(self.gebak) };
        signs::renormalize(self.given);
        signs::apply(self.given, &CopyPool::alone());
    }
}
