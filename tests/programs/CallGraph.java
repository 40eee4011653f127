package graph;

import java.lang.invoke.MethodHandles;
import java.lang.management.ManagementFactory;
import java.util.function.IntUnaryOperator;

/**
 * A program whose call graph is known. A method that is called `a_b_c` is called only by `a_b`, or
 * through the JDK, and `main` calls those with one letter. It says "ready", waits for standard input
 * to end, and uses args[1] milliseconds of CPU on the scene args[0].
 */
public class CallGraph {
    static long budget;
    static volatile int sink;
    static Object[] kept = new Object[1 << 14];
    static final byte[] FROM = new byte[4096], TO = new byte[4096];

    static boolean hasTime() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < budget;
    }

    interface Shape { int v_x(int n); }
    static class One implements Shape { public int v_x(int n) { return v_x_y(n) + 1; } }
    static class Two implements Shape { public int v_x(int n) { return v_x_y(n) * 2; } }
    static class Three implements Shape { public int v_x(int n) { return n ^ v_x_y(3); } }
    static Shape[] shapes = {new One(), new One(), new One()};

    static int v_x_y(int n) { return n * 31 + 7; }
    static int v(int n) { for (Shape it : shapes) n = it.v_x(n); return n; }

    /** Many arguments, which go on the stack. */
    static long m_n_o(long a, long b, long c, long d, long e, long f, long g, long h, double i) {
        return a * b + c * d + e * f + g * h + (long) Math.sin(i);
    }
    static long m_n(int n) { return m_n_o(n, 1, 2, 3, 4, 5, 6, 7, n); }
    static int m(int n) { return (int) m_n(n); }

    /** Work for the collector and its barriers, and for the routines that copy. */
    static Object g_h_i(int n) { return new int[] {n, n}; }
    static void g_h(int n) { kept[n & kept.length - 1] = new Object[] {g_h_i(n), kept[n * 7 & kept.length - 1] == null}; }
    static void g_c(int n) { System.arraycopy(FROM, 0, TO, 0, n & 511); }
    static void g(int n) { g_h(n); g_c(n); }

    static void t_u_v(int n) { if (n % 4096 == 0) throw new IllegalStateException(); }
    static synchronized void t_u(int n) { t_u_v(n); }
    static void t(int n) { try { t_u(n); } catch (IllegalStateException expected) { sink++; } }

    static int l_k(int n) { return n * n; }
    static final IntUnaryOperator SQUARE = CallGraph::l_k;
    static int l(int n) { return SQUARE.applyAsInt(n); }

    /** Each is true only once its method has been compiled without that branch, which undoes that. */
    static int phase;
    static int d_e_f(int n) { return n + 1; }
    static int d_e_g(int n) { return n + 2; }
    static int d_e(int n) { return phase % 2 == 1 ? d_e_f(n) : phase > 3 ? d_e_g(n) : n; }
    static int d(int n) { return d_e(n); }

    static int r(int depth) { return depth == 0 ? r_s() : r(depth - 1) + 1; }
    static int r_s() { int n = sink; for (int at = 0; at < 2_000_000; at++) n = n * n + at; return n; }

    static int s_sixty(int n) { for (int at = 0; at < 6 * size; at++) n = n * n + at; return n; }
    static int s_thirty(int n) { for (int at = 0; at < 3 * size; at++) n = n * n + at; return n; }
    static int s_ten(int n) { for (int at = 0; at < 1 * size; at++) n = n * n + at; return n; }
    /** Rounds of one length could keep step with the samples. */
    static int size;
    static int s(int n) { size = 50_000 + (size * 31 + 7) % 99_991; return s_ten(s_thirty(s_sixty(n))); }

    /** Its copies, which differ only in their names, are loaded and unloaded in turn. */
    public static class Copy0000 implements Runnable {
        public void run() { int n = sink; for (int at = 0; at < 300_000; at++) n = n * n + at; sink = n; }
    }
    static void even(Runnable copy) { copy.run(); }
    static void odd(Runnable copy) { copy.run(); }

    static void unload() throws Exception {
        byte[] bytes = CallGraph.class.getResourceAsStream("CallGraph$Copy0000.class").readAllBytes();
        String original = new String(bytes, "ISO-8859-1");
        for (int number = 1; hasTime(); number++) {
            byte[] renamed = original.replace("Copy0000", "Copy" + (1000 + number % 9000)).getBytes("ISO-8859-1");
            Class<?> copy = MethodHandles.lookup().defineHiddenClass(renamed, true).lookupClass();
            Runnable it = (Runnable) copy.getConstructor().newInstance();
            for (int round = 0; round < 30; round++) {
                if (number % 2 == 0) even(it); else odd(it);
            }
            it = null;
            copy = null;
            if (number % 3 == 0) System.gc();
        }
    }

    static native void j_n();
    static void j_n_b() { sink = j_n_b_c(); }
    static int j_n_b_c() { int n = sink; for (int at = 0; at < 20_000; at++) n = n * n + at; return n; }
    static void j() { j_n(); }

    static void w_x() { try { Thread.sleep(1); } catch (InterruptedException e) { throw new Error(e); } }
    static int w_y() { int n = sink; for (int at = 0; at < 3_000_000; at++) n = n * n + at; return n; }
    static void w() { for (long end = System.nanoTime() + budget; System.nanoTime() < end; w_x()) sink = w_y(); }

    public static void main(String[] args) throws Exception {
        hasTime();
        System.out.println("ready");
        System.in.readAllBytes();
        budget = Long.parseLong(args[1]) * 1_000_000;
        Thread worker = new Thread(CallGraph::w, "a worker with a long name ☃");
        switch (args[0]) {
            case "virtual":
                worker = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, (Runnable) CallGraph::w);
                worker.join();
                return;
            case "thread":
                worker.start();
                worker.join();
                return;
            case "native":
                System.load(new java.io.File("libcall_graph.so").getAbsolutePath());
        }
        budget += ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        for (int round = 0; hasTime(); round++) {
            switch (args[0]) {
                case "mixed":
                    for (int n = 0; n < 5000; n++) { sink = v(n) + m(n) + l(n) + d(n); g(n); t(n); }
                    if (round == 200) shapes = new Shape[] {new One(), new Two(), new Three()};
                    phase = round / 100;
                    break;
                case "split": sink = s(sink); break;
                case "native": j(); break;
                case "unload": unload(); break;
                default: sink = r(Integer.parseInt(args[0]));
            }
        }
    }
}
