//! A pair of sockets that have no name, for messages and the descriptors that go with them.

use libc::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// The ancillary data that carries one descriptor.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptor: c_int,
}

// SAFETY: this is only arithmetic.
const RIGHTS_BYTES: usize = unsafe { libc::CMSG_LEN(size_of::<c_int>() as u32) } as usize;

/// Two connected sockets that keep messages apart.
pub fn pair() -> io::Result<[OwnedFd; 2]> {
    let mut ends = [0; 2];
    // SAFETY: the output has room for two descriptors, which nothing else owns.
    unsafe {
        if libc::socketpair(libc::AF_UNIX, libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC, 0, ends.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(ends.map(|end| OwnedFd::from_raw_fd(end)))
    }
}

fn header(data: &mut libc::iovec, rights: Option<&mut Rights>) -> libc::msghdr {
    // SAFETY: all zeros is a header with no address and no data.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    (header.msg_iov, header.msg_iovlen) = (data, 1);
    if let Some(rights) = rights {
        (header.msg_control, header.msg_controllen) = (std::ptr::from_mut(rights).cast(), size_of::<Rights>());
    }
    header
}

/// Sends one message. It allocates nothing, so a signal handler may call it.
pub fn send(socket: BorrowedFd, message: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
    let mut data = libc::iovec { iov_base: message.as_ptr().cast_mut().cast(), iov_len: message.len() };
    let mut rights = descriptor.map(|descriptor| Rights {
        header: libc::cmsghdr { cmsg_len: RIGHTS_BYTES, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS },
        descriptor: descriptor.as_raw_fd(),
    });
    let header = header(&mut data, rights.as_mut());
    // SAFETY: the header points to locals and to the message, which is only read.
    let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL) };
    if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Waits for a message, and gives as much of it as fits in `room`. `None` once the other end has been closed.
pub fn receive<'a>(socket: BorrowedFd, room: &'a mut [u8]) -> Option<(&'a [u8], Option<OwnedFd>)> {
    loop {
        let mut data = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
        // SAFETY: all zeros is ancillary data of no length.
        let mut rights: Rights = unsafe { std::mem::zeroed() };
        let mut header = header(&mut data, Some(&mut rights));
        // SAFETY: the header points to locals and to the room, with their lengths.
        match unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, libc::MSG_CMSG_CLOEXEC) } {
            ..0 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            ..0 => return None,
            // An empty message looks the same as the end.
            0 if is_closed(socket) => return None,
            length => {
                let has_one = header.msg_controllen >= RIGHTS_BYTES && rights.header.cmsg_type == libc::SCM_RIGHTS;
                // SAFETY: the kernel has just made this descriptor for us.
                let descriptor = has_one.then(|| unsafe { OwnedFd::from_raw_fd(rights.descriptor) });
                return Some((&room[..length as usize], descriptor));
            }
        }
    }
}

fn is_closed(socket: BorrowedFd) -> bool {
    let mut asked = libc::pollfd { fd: socket.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the list is this one valid `pollfd`.
    unsafe { libc::poll(&mut asked, 1, 0) };
    asked.revents & libc::POLLHUP != 0
}
