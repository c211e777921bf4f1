/* Fix a field to Coulomb gauge where it lies: in an array of site structures, as MILC keeps it.
 *
 *     mpicc milc_layout.c $(gaugefix config --cflags --libs) -lm -o milc_layout
 *     mpiexec -n 4 ./milc_layout [OPTIONS [FILE]]
 *
 * OPTIONS are gaugefix's, such as "tolerance=1e-12". FILE gets the links before and after, and g.
 */
#include <complex.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include <gaugefix.h>

typedef struct {
    double complex e[3][3];
} su3_matrix;

typedef struct {
    short x, y, z, t;
    char parity;
    int index;
    su3_matrix link[4];
    double complex phi[3]; /* whatever else the program keeps at a site */
} site;

static const int extents[4] = {6, 4, 4, 8};
static int ranks[4] = {1, 1, 1, 1}, place[4], local[4], this_node, sites_on_node = 1;
static site *lattice;

static void give_up(const char *why)
{
    fprintf(stderr, "%s\n", why);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Ranks are numbered with x running fastest. */
static void setup_layout(int nodes)
{
    ranks[0] = nodes % 2 ? 1 : 2;
    ranks[3] = nodes / ranks[0];
    if (extents[3] % ranks[3])
        give_up("the lattice does not divide among this many ranks; use 1, 2, 4, 8 or 16");
    for (int mu = 0, rest = this_node; mu < 4; rest /= ranks[mu++]) {
        place[mu] = rest % ranks[mu];
        local[mu] = extents[mu] / ranks[mu];
        sites_on_node *= local[mu];
    }
}

/* Even sites come first. */
static int node_index(const int x[4])
{
    int i = 0;
    for (int mu = 3; mu >= 0; mu--)
        i = i * local[mu] + x[mu] % local[mu];
    return (x[0] + x[1] + x[2] + x[3]) % 2 ? (i + sites_on_node) / 2 : i / 2;
}

/* A product of small SU(2) rotations, in place of a link from a file. */
static su3_matrix some_link(unsigned seed)
{
    su3_matrix u = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    for (int p = 0; p < 3; p++) {
        double r[3];
        for (int k = 0; k < 3; k++)
            r[k] = fmod(1e4 * fabs(sin(9.0 * seed + 3 * p + k + 1)), 1) - 0.5;
        double complex a = cos(r[0]) * cexp(I * r[1]), b = sin(r[0]) * cexp(6 * I * r[2]);
        for (int q = (p + 1) % 3, j = 0; j < 3; j++) {
            double complex upper = u.e[p][j], lower = u.e[q][j];
            u.e[p][j] = a * upper + b * lower;
            u.e[q][j] = conj(a) * lower - conj(b) * upper;
        }
    }
    return u;
}

static int global_number(const site *s)
{
    return s->x + extents[0] * (s->y + extents[1] * (s->z + extents[2] * s->t));
}

static void make_lattice(void)
{
    lattice = calloc(sites_on_node, sizeof(site));
    for (int i = 0; i < sites_on_node; i++) {
        int x[4];
        for (int mu = 0, rest = i; mu < 4; rest /= local[mu++])
            x[mu] = place[mu] * local[mu] + rest % local[mu];
        site *s = &lattice[node_index(x)];
        s->x = x[0], s->y = x[1], s->z = x[2], s->t = x[3];
        s->parity = (x[0] + x[1] + x[2] + x[3]) % 2;
        s->index = global_number(s);
        for (int mu = 0; mu < 4; mu++)
            s->link[mu] = some_link(4 * s->index + mu);
    }
}

/* Write a matrix of each site to the `field`th array [t][z][y][x] of the file. */
static void save(MPI_File file, int field, const su3_matrix *first, size_t stride)
{
    MPI_Offset volume = extents[0] * extents[1] * extents[2] * extents[3];
    for (int i = 0; file != MPI_FILE_NULL && i < sites_on_node; i++)
        MPI_File_write_at(file, (field * volume + lattice[i].index) * sizeof *first,
                          (const char *)first + i * stride, 18, MPI_DOUBLE, MPI_STATUS_IGNORE);
}

/* Each call replaces the warnings of the one before. */
static void show_warnings(void)
{
    if (this_node == 0 && *gaugefix_warnings())
        fprintf(stderr, "warning: %s\n", gaugefix_warnings());
}

static int fix_to_coulomb_gauge(const char *options, su3_matrix *g)
{
    gaugefix_lattice whole = {.size = sizeof whole, .use_mpi = 1};
    whole.comm = MPI_Comm_c2f(MPI_COMM_WORLD);
    for (int mu = 0; mu < 4; mu++) {
        whole.extents[mu] = extents[mu];
        whole.coordinates[mu] = place[mu];
    }
    gaugefix_layout in_sites = {
        .size = sizeof in_sites,
        .precision = 64,
        .order = GAUGEFIX_EVEN_ODD,
        .site_stride = sizeof(site),
        .direction_stride = sizeof(su3_matrix),
    };
    gaugefix_layout in_field = in_sites;
    in_field.site_stride = sizeof(su3_matrix);
    gaugefix_result result = {.size = sizeof result};
    gaugefix_plan *plan;

    int status = gaugefix_create(&plan, &whole, &in_sites, "coulomb", options);
    show_warnings();
    if (status == GAUGEFIX_OK) {
        status = gaugefix_fix(plan, lattice[0].link, &result);
        show_warnings();
    }
    if (status == GAUGEFIX_OK)
        status = gaugefix_get_transform(plan, g, &in_field);

    if (status != GAUGEFIX_OK)
        fprintf(stderr, "rank %d: status %d: %s\n", this_node, status, gaugefix_message());
    else if (this_node == 0)
        printf("theta %.6e F %.15f iterations %d\n", result.theta, result.functional,
               result.iterations);
    gaugefix_destroy(plan);
    return status;
}

int main(int argc, char **argv)
{
    int nodes;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &this_node);
    MPI_Comm_size(MPI_COMM_WORLD, &nodes);
    setup_layout(nodes);
    make_lattice();
    su3_matrix *g = calloc(sites_on_node, sizeof *g);

    MPI_File file = MPI_FILE_NULL;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    if (argc > 2 && MPI_File_open(MPI_COMM_WORLD, argv[2], mode, MPI_INFO_NULL, &file))
        give_up("cannot write FILE");
    for (int mu = 0; mu < 4; mu++)
        save(file, mu, &lattice[0].link[mu], sizeof(site));

    int status = fix_to_coulomb_gauge(argc > 1 ? argv[1] : NULL, g);

    for (int mu = 0; mu < 4; mu++)
        save(file, 4 + mu, &lattice[0].link[mu], sizeof(site));
    save(file, 8, g, sizeof *g);
    if (file != MPI_FILE_NULL)
        MPI_File_close(&file);
    free(g);
    free(lattice);
    MPI_Finalize();
    return status;
}
