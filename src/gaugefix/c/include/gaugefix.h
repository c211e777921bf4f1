/* gaugefix from C99, C++ and Fortran. Build with `gaugefix config --cflags --libs`.
 *
 * Set every structure to zero, and then its `size` to its sizeof. Later versions only add members
 * at the end, where zero means what happens today.
 *
 * No function exits, prints, takes a signal, or starts or ends MPI. On ranks, the collective ones
 * return the same status on all, unless a rank cannot reach the others: then it returns alone, and
 * the job should abort. Calls from several threads take turns.
 */
#ifndef GAUGEFIX_H
#define GAUGEFIX_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the functions return. gaugefix_message() says more. */
enum {
    GAUGEFIX_OK = 0,
    GAUGEFIX_BAD_FIELD = 1,     /* the links are not finite, not in SU(N), or in another order */
    GAUGEFIX_BAD_ARGUMENT = 2,  /* a structure, pointer or option cannot be used */
    GAUGEFIX_NOT_CONVERGED = 3,
    GAUGEFIX_UNAVAILABLE = 4,   /* memory, a GPU, Python, or an mpi4py for the caller's MPI */
    GAUGEFIX_INTERNAL_ERROR = 5
};

/* The order of a rank's sites. */
enum {
    GAUGEFIX_LEXICOGRAPHIC = 0, /* x runs fastest, and t slowest */
    GAUGEFIX_EVEN_ODD = 1       /* likewise, but first all sites whose global x+y+z+t is even */
};

typedef struct {
    size_t size;
    int extents[4];     /* x, y, z, t of the whole lattice; or x, y, t, 0; or x, t, 0, 0 */
    int colours;        /* the N of SU(N); 0 means 3 */
    int use_mpi;        /* 0 for one process, which ignores the members below */
    int comm;           /* the communicator's Fortran handle, from MPI_Comm_c2f */
    int coordinates[4]; /* this rank's place on the grid of ranks, ordered as the extents */
    int reserved;       /* 0 */
} gaugefix_lattice;

/* Where a rank's matrices lie. Strides are in bytes. Each imaginary part follows its real part. */
typedef struct {
    size_t size;
    int precision;              /* 32 for float, 64 for double */
    int order;                  /* GAUGEFIX_LEXICOGRAPHIC or GAUGEFIX_EVEN_ODD */
    ptrdiff_t site_stride;      /* from a site to the next in that order */
    ptrdiff_t direction_stride; /* from U_x to U_y at a site */
    ptrdiff_t row_stride;       /* within a matrix. If both are 0, it lies as C's m[N][N] does */
    ptrdiff_t column_stride;
    ptrdiff_t parity_stride;    /* from the first even site to the first odd; 0 if there is no gap */
} gaugefix_layout;

/* Measured on the links as they are stored. */
typedef struct {
    size_t size;
    double theta;      /* for Coulomb gauge, that of the worst time slice */
    double functional; /* F */
    int iterations;
    int converged;     /* 0 after GAUGEFIX_OK only with tolerance=0 */
} gaugefix_result;

typedef struct gaugefix_plan gaugefix_plan;

/* Prepare to fix any number of fields to `gauge`, such as "landau" or "coulomb". `options` is NULL,
 * or those of Python's gaugefix.fix, as in "tolerance=1e-12 threads=4". Collective. */
int gaugefix_create(gaugefix_plan **plan, const gaugefix_lattice *lattice,
                    const gaugefix_layout *layout, const char *gauge, const char *options);

/* Replace U_mu(x) by g(x) U_mu(x) g(x+mu)^dagger. `links` is U_x of the rank's first site. A failure
 * leaves them as they were. `result` may be NULL. Collective. */
int gaugefix_fix(gaugefix_plan *plan, void *links, gaugefix_result *result);

/* The same where each direction has an array of its own. direction_stride is not used. */
int gaugefix_fix_directions(gaugefix_plan *plan, void *const links[], gaugefix_result *result);

/* Write this rank's g(x), if the plan's last fixing succeeded. direction_stride is not used. */
int gaugefix_get_transform(gaugefix_plan *plan, void *g, const gaugefix_layout *layout);

/* Give back all that the plan holds, before MPI_Finalize. NULL is allowed. Collective. */
int gaugefix_destroy(gaugefix_plan *plan);

/* Why this thread's last call failed, and its warnings, one a line. Both are UTF-8, are "" if there
 * is nothing to say, and last until its next call of a function above. */
const char *gaugefix_message(void);
const char *gaugefix_warnings(void);

#ifdef __cplusplus
}
#endif
#endif
