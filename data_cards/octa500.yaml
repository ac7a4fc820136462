name: octa500
title: OCTA-500
modality: OCT angiography
layout: octa500
classes:
  - {code: NORMAL, name: Normal}
  - {code: OTHERS, name: Other diseases}
  - {code: DR, name: Diabetic retinopathy}
  - {code: AMD, name: Age-related macular degeneration}
  - {code: CNV, name: Choroidal neovascularisation}
  - {code: CSC, name: Central serous chorioretinopathy}
  - {code: RVO, name: Retinal vein occlusion}
questions:
  - {code: disease, name: Any disease, positive: [OTHERS, DR, AMD, CNV, CSC, RVO]}
group_noun: patient
metadata: [field_of_view, sex, age, eye]
plain_names:
  field_of_view: {name: Field of view, values: {3mm: 3 mm, 6mm: 6 mm}}
  sex: {name: Sex, values: {F: female, M: male}}
  age: Age
  eye: {name: Eye, values: {OD: right, OS: left}}
licence: The authors' terms, given with the password of the download
citation: >-
  Li M, et al. OCTA-500: a retinal dataset for optical coherence tomography angiography study.
  Medical Image Analysis, 2024
access: To get the data, see https://ieee-dataport.org/open-access/octa-500 and ask its authors for the password.
recipe:
  split: {folds: 5}
