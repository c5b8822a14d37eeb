// Lines are counted on by the tests.
typedef struct { int x, y; char name[8]; unsigned flag:1; int bits:5; } Point;
enum color { RED, GREEN, BLUE };
Point origin = {1, 2, "home", 1, -3};
int table[2][3] = {{1,2,3},{4,5,6}};
volatile int counter;
float gain = 1.5f;
enum color shade = GREEN;
const char *greeting = "hello";
static inline int square(int v) {
    counter += v;
    return v * v;
}
__attribute__((noinline)) int fact(int n) {
    if (n <= 1)
        return 1;
    int rest = fact(n - 1);
    counter++;
    return n * rest;
}
__attribute__((noinline)) int sum(const int *values, int count) {
    int total = 0;
    for (int i = 0; i < count; i++) {
        total += square(values[i]);
    }
    return total;
}
int main(void) {
    Point p = origin;
    int a = fact(p.y + 2);
    int b = sum(table[1], origin.y + 1);
    counter = a + b;
    return counter != 101;
}
