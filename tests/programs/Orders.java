package shop;

/** Works for args[0] milliseconds once standard input has ended. */
public class Orders {
    static long sink;

    static void burn(int rounds) {
        for (int round = 0; round < rounds; round++) sink = sink * sink + round;
    }

    static void price(String item) {
        burn(100000);
        sink += item.length();
    }

    static void run(long end) {
        while (System.currentTimeMillis() < end) price("tea");
    }

    public static void main(String[] args) throws Exception {
        for (int round = 0; round < 500; round++) price("tea");
        System.out.println("ready");
        System.in.readAllBytes();
        run(System.currentTimeMillis() + Long.parseLong(args[0]));
    }
}
