//! The process's mappings, and ranges of addresses.

use std::ops::Range;

/// What two ranges have in common, unless that is nothing.
pub fn common(one: &Range<usize>, other: &Range<usize>) -> Option<Range<usize>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|both| !both.is_empty())
}

/// The parts of `whole` that lie in none of `others`, in order.
pub fn uncovered<'a>(whole: &Range<usize>, others: impl IntoIterator<Item = &'a Range<usize>>) -> Vec<Range<usize>> {
    let mut covered: Vec<_> = others.into_iter().filter_map(|other| common(whole, other)).collect();
    covered.sort_by_key(|part| part.start);
    let (mut parts, mut reached) = (Vec::new(), whole.start);
    for part in covered {
        parts.push(reached..part.start);
        reached = reached.max(part.end);
    }
    parts.push(reached..whole.end);
    parts.retain(|part| !part.is_empty());
    parts
}

/// The addresses of a line of `/proc/self/maps`, if it is of private anonymous memory.
fn private_anonymous(line: &str) -> Option<Range<usize>> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let (permissions, inode) = (fields.next()?, fields.nth(2)?);
    // The kernel's own mappings, such as `[vvar]`, have no inode either.
    let is_plain = fields.next().is_none_or(|name| ["[heap]", "[stack]"].contains(&name) || name.starts_with("[anon:"));
    let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    (permissions.ends_with('p') && inode == "0" && is_plain).then_some(addresses)
}

/// The inode of each mapping in the text of `/proc/self/maps` whose file has this name.
pub fn inodes_named(maps: &str, name: &str) -> impl Iterator<Item = u64> {
    const INODE_FIELD: usize = 4;
    let lines = maps.lines().filter(move |line| line.ends_with(name));
    lines.filter_map(|line| line.split_ascii_whitespace().nth(INODE_FIELD)?.parse().ok())
}

/// The private anonymous mappings that reach into `range`, each in full.
pub fn private_around(range: &Range<usize>) -> Vec<Range<usize>> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter_map(private_anonymous).filter(|mapping| common(mapping, range).is_some()).collect()
}

/// Whether all of `range` is private anonymous memory, which no other process and no file shares.
pub fn is_private(range: &Range<usize>) -> bool {
    uncovered(range, &private_around(range)).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_memory_without_a_file_or_a_sharer_is_private() {
        let is_taken = |rest| private_anonymous(&format!("1000-3000 {rest}")) == Some(0x1000..0x3000);
        let taken = ["rw-p 00000000 00:00 0 ", "r--p 00000000 00:00 0   [heap]", "rw-p 00000000 00:00 0 [anon:a b]"];
        assert_eq!(taken.map(is_taken), [true; 3]);
        let others = ["rw-s 00000000 00:01 7 /dev/zero (deleted)", "rw-p 00000000 fe:00 9 /a", "r--p 0 00:00 0 [vvar]"];
        assert_eq!(others.map(is_taken), [false; 3]);
    }

    #[test]
    fn what_is_uncovered_lies_between_the_others() {
        assert_eq!(uncovered(&(10..50), &[30..40, 0..12, 32..35, 60..70]), [12..30, 40..50]);
        assert_eq!(uncovered(&(10..50), &[0..30, 30..50]), []);
    }
}
