struct point { int x; short y; unsigned f : 3; int g : 5; };
struct __attribute__((packed)) tight { char a; int b : 30; int c : 7; };
enum colour { RED = -1, GREEN = 200 };
enum class level : signed char { HIGH = 1 };
namespace net { struct base { int bias; }; struct layer : base { struct shape { char rows; } size; }; }
struct hidden;

point p = {1, 2, 5, -3};
tight packed = {'a', -2, -4};
colour c = RED;
level below = level(-2);
net::layer layers[2] = {{{3}, {'x'}}, {{4}, {'y'}}};
long long wide = -5;
hidden *opaque = (hidden *)&p;
int point::*member = &point::x;
long double huge = 1;
__complex__ float turn = 1.5f;
thread_local int calls = 40;
#ifdef __clang__
_Float16 half = 1.5;
#endif

int main() { return 0; }
