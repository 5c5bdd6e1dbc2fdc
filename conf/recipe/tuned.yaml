# @package _global_
# The best training we know that ends in minutes: each family's own sizing, and little else.
#
# A recipe's presets fix options by family: for `any` data, for the bundled `images`, for `fashion`
# or `mnist`, and for `grey_fashion` or `grey_mnist`. Later ones prevail, and the user's own over
# all. A budget overrules sizes, and `when` makes a preset depend on other options.
recipe: tuned
search: true

presets:
  grey_fashion:
    rat_classifier:
      {when: {ce_weight: 1}, deviation: 3, sum_noise: 2.5, shift: 0.4, keep_inputs: 0.95, epochs: 70}
