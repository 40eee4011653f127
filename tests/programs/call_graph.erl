%% Spins below two callers for a second, once standard input has ended.
-module(call_graph).
-export([main/0]).

a_b_c(0, Sum) -> Sum;
a_b_c(Left, Sum) -> a_b_c(Left - 1, (Sum * 31 + Left) band 16#ffffff).
a_b() -> a_b_c(1000000, 1) + 1.
a(End) -> a_b(), erlang:monotonic_time(millisecond) < End andalso a(End).

main() -> io:format("ready~n"), io:get_line(""), a(erlang:monotonic_time(millisecond) + 1000), halt().
