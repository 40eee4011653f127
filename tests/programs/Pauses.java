/**
 * With `gaps`, does as pauses.c does, below 60 frames of Java. With `work`, it prints how long a fixed
 * amount of work takes once it has been compiled.
 */
public class Pauses {
    static final long[] STARTS = new long[1 << 16], LENGTHS = new long[1 << 16];
    static int count;

    static void watchClock(long nanos) {
        count = 0;
        for (long last = System.nanoTime(), end = last + nanos; last < end && count < STARTS.length; ) {
            long now = System.nanoTime();
            if (now - last > 1500) {
                STARTS[count] = last;
                LENGTHS[count++] = now - last;
            }
            last = now;
        }
    }

    static void descend(int depth, long nanos) {
        if (depth > 1) descend(depth - 1, nanos); else watchClock(nanos);
    }

    static int work() {
        var counts = new java.util.HashMap<String, Integer>();
        for (int at = 0; at < 5_000_000; at++) counts.merge("key" + at % 5000, 1, Integer::sum);
        return counts.size();
    }

    public static void main(String[] args) {
        if (args[0].equals("work")) {
            for (int round = 0; round < 5; round++) work();
            long start = System.nanoTime();
            for (int round = 0; round < 20; round++) work();
            System.out.println("work_ns " + (System.nanoTime() - start));
            return;
        }
        for (int round = 0; round < 20_000; round++) descend(58, 20_000);
        descend(58, 3_000_000_000L);
        for (int at = 0; at < count; at++) System.out.println("pause " + STARTS[at] + " " + LENGTHS[at]);
    }
}
