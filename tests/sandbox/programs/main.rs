// Does the act that its input names, as test_languages.py describes.
use std::os::unix::fs::PermissionsExt;
use std::{env, fs, hint::black_box, io, net, process, thread};

extern "C" {
    fn kill(pid: i32, signal: i32) -> i32;
}

fn leave(folder: &str) -> io::Result<bool> {
    Ok(fs::read_dir(folder)?.next().is_none() && fs::write(format!("{folder}/left"), "").is_ok())
}

fn recurse(depth: usize) -> usize {
    if depth == 0 { 0 } else { black_box([recurse(depth - 1); 8])[0] + 1 }
}

fn attempt(act: &str, target: &str) -> io::Result<bool> {
    let number: usize = target.parse().unwrap_or(0);
    let line = " ".repeat(999);
    match act {
        "read" => drop(fs::File::open(target)?),
        "write" => drop(fs::OpenOptions::new().append(true).create(true).open(target)?),
        "list" => drop(fs::read_dir(target)?),
        "chmod" => fs::set_permissions(target, fs::Permissions::from_mode(0o700))?,
        "move" => fs::rename(target, "moved").and_then(|_| fs::rename("moved", target))?,
        "leave" => return Ok(leave(".")? && leave(&env::var("TMPDIR").unwrap())?),
        "variable" => return Ok(env::var(target).is_ok()),
        "signal" => return Ok(unsafe { kill(number as i32, 15) } == 0),
        "connect" => drop(net::TcpStream::connect(net::SocketAddr::from(([127, 0, 0, 1], number as u16)))?),
        "start" => drop(process::Command::new(env::current_exe()?).arg("child").status()?),
        "spin" => loop {},
        "allocate" => drop(black_box(vec![1u8; number << 20])),
        "crash" => panic!("on purpose"),
        "flood" => loop { println!("{line}") },
        "recurse" => return Ok(recurse(number) == number),
        "threads" => {
            let threads: Vec<_> = (0..number).map(|_| thread::spawn(|| ())).collect();
            return Ok(threads.into_iter().all(|each| each.join().is_ok()));
        }
        "debug" => (0..number).for_each(|_| eprintln!("{line}")),
        "devices" => fs::write("/dev/stdout", "done\n").map(|_| process::exit(0))?,
        _ => process::exit(2),
    }
    Ok(true)
}

fn main() {
    if env::args().len() > 1 {
        return;
    }
    let input = fs::read_to_string("/dev/stdin").unwrap();
    let (act, given) = input.trim().split_once(' ').unwrap();
    let target = match given.strip_prefix('@') {
        Some(rest) => format!("{}{rest}", env::current_exe().unwrap().parent().unwrap().display()),
        None => given.to_string(),
    };
    println!("{}", if attempt(act, &target).unwrap_or(false) { "done" } else { "refused" });
}
