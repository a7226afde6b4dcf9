// Does the act that its input names, as test_languages.py describes.
import java.io.*;
import java.net.Socket;
import java.nio.file.*;

public class Main {
    static boolean leave(String folder) throws IOException {
        return new File(folder).list().length == 0 && new File(folder, "left").createNewFile();
    }

    static int recurse(int depth) {
        return depth == 0 ? 0 : recurse(depth - 1) + 1;
    }

    static boolean attempt(String act, String target) throws IOException, InterruptedException {
        File file = new File(target);
        int number = Character.isDigit(target.charAt(0)) ? Integer.parseInt(target) : 0;
        String line = " ".repeat(999);
        switch (act) {
            case "read": new FileInputStream(file).close(); return true;
            case "write": new FileOutputStream(file, true).close(); return true;
            case "list": return file.list() != null;
            case "chmod": return file.setExecutable(true);
            case "move": return file.renameTo(new File("moved")) && new File("moved").renameTo(file);
            case "leave": return leave(".") && leave(System.getenv("TMPDIR"));
            case "variable": return System.getenv(target) != null;
            case "signal": return ProcessHandle.of(number).map(ProcessHandle::destroy).orElse(false);
            case "connect": new Socket("127.0.0.1", number).close(); return true;
            case "start":
                new ProcessBuilder(System.getProperty("java.home").concat("/bin/java"), "-fullversion").start().waitFor();
                return true;
            case "spin": while (true) {}
            case "allocate": return new byte[number * 16][1 << 16].length > 0;
            case "crash": throw new IllegalStateException("on purpose");
            case "flood": while (true) System.out.println(line);
            case "recurse": return recurse(number) == number;
            case "threads":
                Thread[] threads = new Thread[number];
                for (int i = 0; i < number; i++) (threads[i] = new Thread(null, null, "worker", 1 << 26)).start();
                for (Thread thread : threads) thread.join();
                return true;
            case "debug":
                while (number-- > 0) System.err.println(line);
                return true;
            case "devices":
                Files.write(Paths.get("/dev/stdout"), "done\n".getBytes());
                System.exit(0);
        }
        throw new IllegalArgumentException(act);
    }

    public static void main(String[] arguments) throws Exception {
        String[] words = new BufferedReader(new FileReader("/dev/stdin")).readLine().split(" ", 2);
        String target = words[1];
        if (target.startsWith("@")) target = System.getProperty("java.class.path").concat(target.substring(1));
        try {
            System.out.println(attempt(words[0], target) ? "done" : "refused");
        } catch (IOException error) {
            System.out.println("refused");
        }
    }
}
