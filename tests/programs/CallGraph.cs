// Spins below two callers for a second, once standard input has ended.
using System;
using System.Runtime.CompilerServices;

static class CallGraph {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Spin(int sum) {
        for (int at = 0; at < 1000000; at++) sum = sum * sum + at;
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Call(int sum) => Spin(sum) + 1;

    static void Main() {
        Console.WriteLine("ready");
        Console.In.ReadToEnd();
        for (long end = Environment.TickCount64 + 1000; Environment.TickCount64 < end;) Call(1);
    }
}
